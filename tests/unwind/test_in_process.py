"""Walks inside a program: under stress, across dlclose, in hand-written assembly, and from an installed library."""
import os
import signal
import unittest

from harness import BUILD, ROOT, SANITIZE, need, run, scratch
from toolchains import MUSL, PROGRAMS, THREAD_SANITIZER, X86_64


def plugins(*flags):
    folder = scratch()
    for frame in (200, 400, 600):
        run("gcc", "-O2", "-shared", "-fPIC", f"-DFRAME={frame}", *flags, PROGRAMS / "plugin.c", "-o",
            folder / f"{frame}.so")
    return sorted(folder.iterdir())


def numbers(result):
    return [int(word) for word in result.stdout.split()]


class TestSafety(unittest.TestCase):
    def test_timer_signals_under_stress(self):
        samples, complete = numbers(run(X86_64.build(PROGRAMS / "stress.c"), *plugins()))
        self.assertGreater(complete, 0.9 * samples)

    def test_no_rule_outlives_dlclose(self):
        program = X86_64.build(PROGRAMS / "reload.c")
        for build_id in ("sha1", "none"):
            with self.subTest(build_id):
                lines = run(program, *plugins(f"-Wl,--build-id={build_id}")).stdout.splitlines()
                self.assertEqual(len({line.split()[0] for line in lines}), 1, "the address must be reused")
                self.assertEqual({walk for line in lines for walk in line.split()[1:]}, {"6/1"})

    def test_first_walk_needs_no_heap_and_little_stack(self):
        for toolchain, *flags in ([X86_64], [X86_64, "-static"], [MUSL]):
            with self.subTest(toolchain.name, flags=flags):
                program = toolchain.build(PROGRAMS / "first_walk.c", "-Wl,--wrap=malloc,-z,now", *flags)
                # SIGSTKSZ is 8192, of which the kernel's frame takes about 3,400 with AVX-512.
                self.assertLess(numbers(run(program))[0], 4096)

    def test_libcrypto_reaches_main(self):
        samples, reached, interpreted = numbers(run(X86_64.build(PROGRAMS / "crypto.c", "-lcrypto")))
        self.assertGreater(reached, 0.99 * samples)
        self.assertGreater(interpreted, 0)


class TestThreadSanitizer(unittest.TestCase):
    def test_stress(self):
        # The sanitizer delivers a signal late, with a context that is gone, so this runs the threads without the timer.
        program = THREAD_SANITIZER.build("-DWITHOUT_TIMER", PROGRAMS / "stress.c")
        self.assertEqual(run("setarch", "-R", program, *plugins()).stderr, "")


class TestInstalled(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need("pkg-config", "addr2line")
        prefix = scratch()
        run("cmake", "--install", BUILD, "--prefix", prefix)
        found = next(prefix.rglob("unspool-rt.pc")).parent
        options = {"env": {**os.environ, "PKG_CONFIG_PATH": str(found)}}
        cls.flags = run("pkg-config", "--cflags", "--libs", "unspool-rt", **options).stdout.split()
        cls.flags += [f"-Wl,-rpath,{found.parent}", *([f"-fsanitize={SANITIZE}"] if SANITIZE else [])]

    def example(self, name):
        program = scratch() / name
        run("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-no-pie", ROOT / "examples" / f"{name}.c", *self.flags,
            "-o", program)
        return program

    def assert_stack(self, program, output, *innermost):
        *addresses, end = output.splitlines()
        names = [name.split(".")[0] for name in run("addr2line", "-f", "-e", program, *addresses).stdout.split()[::2]]
        self.assertEqual((tuple(names[:len(innermost)]), names[-1], end), (innermost, "_start", "root reached"))

    def test_crash_handler(self):
        program = self.example("crash_handler")
        self.assert_stack(program, run(program, status=-signal.SIGSEGV, cwd=scratch()).stderr, "sum_pair", "main")

    def test_copied_stack(self):
        program = self.example("copied_stack")
        self.assert_stack(program, run(program).stdout, "take_sample", "main")

    def test_header_as_cpp(self):
        need("c++")
        program = scratch() / "program"
        source = "#include <unspool/unwind.h>\nint main() { void *pcs[8]; return usp_backtrace(pcs, 8); }"
        run("c++", "-Wall", "-Wextra", "-pedantic", "-Werror", "-xc++", "-", *self.flags, "-o", program, input=source)
        run(program, status=4)
