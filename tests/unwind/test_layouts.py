"""Code wherever a linker may put it: in a recording, in another process, and in our own."""
import random
import struct
import subprocess
import unittest

from harness import BUILD, ROOT, SANITIZE, need, run, scratch, unspool, unspool_json
from recordings import events
from toolchains import PROGRAMS

NAMES = ["innermost", "inner", "outer", "outermost"]
MAIN = "int outermost(const char *); int main(int count, char **words) { return outermost(words[1]) != 0; }"
FAR = "--section-start=.first=0x10000000"
# The second lies at another distance from its file offset, but may follow the first within one page of the file.
SHARED_PAGE = "--section-start=.first=0x10000100,--section-start=.second=0x20000300"
LAYOUTS = {
    "bfd": ["-z,noseparate-code", FAR, SHARED_PAGE],
    "gold": ["--rosegment", FAR, SHARED_PAGE],
    "lld": ["-z,noseparate-code", "--no-rosegment", "-z,separate-loadable-segments", "-z,max-page-size=0x200000", FAR,
            SHARED_PAGE, SHARED_PAGE + ",--no-eh-frame-hdr"],
    "mold": ["-z,noseparate-code", "--no-rosegment", "--shuffle-sections", FAR, SHARED_PAGE],
}


def build(linker, layout, kind):
    """Returns the program, and the file that has the layout."""
    need(f"ld.{linker}")
    folder = scratch()
    (folder / "main.c").write_text(MAIN)
    compiler = ["gcc", "-O2", "-fomit-frame-pointer", "-fPIC", f"-I{ROOT}/include", *([f"-fsanitize={SANITIZE}"] if SANITIZE else [])]
    code = [PROGRAMS / "layouts.c", f"-fuse-ld={linker}", f"-Wl,{layout}", f"-L{BUILD}", "-lunspool-rt", f"-Wl,-rpath,{BUILD}"]
    program, library = folder / "program", folder / "library.so"
    if kind != "-shared":
        run(*compiler, kind, folder / "main.c", *code, "-o", program)
        return program, program
    run(*compiler, kind, *code, "-o", library)
    run(*compiler, folder / "main.c", library, "-o", program)
    return program, library


def shuffle_search_table(path):
    data = bytearray(path.read_bytes())
    offset, = struct.unpack_from("<Q", data, 32)
    count, = struct.unpack_from("<H", data, 56)
    segments = (struct.unpack_from("<IIQ", data, offset + 56 * index) for index in range(count))
    header = next(start for kind, _, start in segments if kind == 0x6474E550)
    rows = [data[at:at + 8] for at in range(header + 12, header + 12 + 8 * struct.unpack_from("<I", data, header + 8)[0], 8)]
    random.Random(1).shuffle(rows)
    data[header + 12:header + 12 + 8 * len(rows)] = b"".join(rows)
    path.write_bytes(data)


class Layouts:
    def check_in_process(self, program):
        result = run(program, "walk", status=None)
        self.assertEqual((result.stdout, result.returncode), ("", 0))

    def check_recorded(self, program):
        path = program.parent / "recording"
        unspool("record", "--unwind", "dwarf", "-o", path, "--", program, "spin")
        stacks = [[frame.get("symbol") for frame in event.get("stack", [])] for event in events(path)]
        self.check_stacks([stack for stack in stacks if stack[:1] == NAMES[:1]])

    def check_from_outside(self, program):
        with subprocess.Popen([program, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            stack = [frame.get("symbol") for frame in unspool_json("stack", process.pid)["threads"][0]["stack"]]
        self.assertIn(NAMES[0], stack)
        self.check_stacks([stack[stack.index(NAMES[0]):]])

    def check_stacks(self, stacks):
        self.assertEqual({(*stack[:5], stack[-1]) for stack in stacks}, {(*NAMES, "main", "_start")})

    def check(self, program):
        for check in self.check_in_process, self.check_recorded, self.check_from_outside:
            with self.subTest(check.__name__):
                check(program)

    def test_layouts(self):
        for layout in LAYOUTS[self.linker]:
            for kind in "-pie", "-no-pie", "-shared":
                with self.subTest(layout=layout, kind=kind):
                    self.check(build(self.linker, layout, kind)[0])

    def test_code_below_the_headers(self):
        self.check(build(self.linker, "--section-start=.first=0x100100", "-no-pie")[0])

    def test_a_search_table_in_any_order(self):
        program, library = build(self.linker, FAR, "-shared")
        shuffle_search_table(library)
        self.check(program)


class TestBfd(Layouts, unittest.TestCase):
    linker = "bfd"


class TestGold(Layouts, unittest.TestCase):
    linker = "gold"


class TestLld(Layouts, unittest.TestCase):
    linker = "lld"


class TestMold(Layouts, unittest.TestCase):
    linker = "mold"
