"""An installation, used from outside the checkout."""
import unittest

from harness import BUILD, SANITIZE, need, run, scratch, unspool
from recordings import program

COUNTER = """#include <stdio.h>
#include <unspool/trace.h>
int main(int argc, char **argv) {
    struct usp_trace *trace; const struct usp_event *event; int count = 0;
    if (usp_trace_open((const char *const *)argv + 1, argc - 1, NULL, &trace, NULL)) return 1;
    while (usp_trace_next(trace, &event, NULL) == USP_OK && event) count++;
    printf("%d %s", count, usp_status_text(USP_OK));
}"""


class TestInstall(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if SANITIZE:
            raise unittest.SkipTest("a program without sanitizers cannot link libraries that have them")
        cls.prefix = scratch()
        run("cmake", "--install", BUILD, "--prefix", cls.prefix)
        cls.recording = program({"main": [1, 1, 1]}).write(cls.prefix / "perf.data")
        (cls.prefix / "count.c").write_text(COUNTER)

    def test_pkg_config(self):
        (libraries,) = {path.parent for path in self.prefix.rglob("libunspool.so")}
        run("sh", "-c", f"cc count.c $(PKG_CONFIG_PATH={libraries}/pkgconfig pkg-config --cflags --libs unspool) "
            f"-Wl,-rpath,{libraries} -o count", cwd=self.prefix)
        self.assertEqual(run(self.prefix / "count", self.recording).stdout, "3 success")

    def test_cmake_package(self):
        (self.prefix / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.19)\nproject(count C)\nfind_package(unspool 0.1 REQUIRED)\n"
            "add_executable(count count.c)\ntarget_link_libraries(count unspool::unspool)\n")
        run("cmake", "-S", self.prefix, "-B", self.prefix / "b", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run("cmake", "--build", self.prefix / "b")
        self.assertEqual(run(self.prefix / "b/count", self.recording).stdout, "3 success")

    def test_every_public_header_compiles_alone_as_c_and_cpp(self):
        for header in sorted((self.prefix / "include/unspool").iterdir()):
            for language in ("c", "c++"):
                run("cc", "-x", language, "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{self.prefix}/include", "-",
                    input=f"#include <unspool/{header.name}>\n")

    def test_every_command_has_a_manual_page(self):
        commands = [line.split()[0] for line in unspool("--help").stdout.split("\n\n")[2].splitlines()]
        self.assertIn("record", commands)
        for command in commands:
            self.assertIn(".SH EXAMPLES", (self.prefix / f"share/man/man1/unspool-{command}.1").read_text())

    def test_completion(self):
        def complete(*words):
            script = (f'. {self.prefix}/share/bash-completion/completions/unspool; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                      '_unspool unspool "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
            return run("bash", "-c", script, "bash", "unspool", *words).stdout.split()

        self.assertEqual(complete("re"), ["record", "report"])
        self.assertEqual(complete("report", "--chi"), ["--children"])
        self.assertEqual(complete("report", "--tree", ""), ["callers", "callees"])
        need("zsh")
        run("zsh", "-n", self.prefix / "share/zsh/vendor-completions/_unspool")
