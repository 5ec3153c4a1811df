"""The rules that are read from x86_64 instructions, against what the compiler wrote into the tables.
The subjects are in C: C++ needs tables for its exceptions, so it never comes without."""
import re
import unittest
from pathlib import Path

from harness import need, run
from toolchains import PROGRAMS, build_tool


def instructions(path):
    """(address, length, whether a call comes before) of each, by objdump. Padding is never run."""
    text = run("objdump", "--disassemble", "--section=.text", "--insn-width=15", path).stdout
    after_call = False
    for address, code, mnemonic in re.findall(r"(?m)^ *(\w+):\t([\w ]+)\t(.*)$", text):
        if after_call or not re.search(r"nop|xchg +%ax,%ax|int3|^fst[cs]w|^fstenv|^fclex", mnemonic):
            yield address, len(code.split()), int(after_call)
        after_call = mnemonic.startswith("call")


class TestAgainstTables(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need("objdump")
        cls.tool = build_tool(PROGRAMS / "read_frames.c")

    def check(self, path):
        if not Path(path).exists():
            self.skipTest(f"{path} is not installed")
        lines = "".join(f"{address} {length} {call}\n" for address, length, call in instructions(path))
        *faults, totals = run(self.tool, path, input=lines).stdout.splitlines()
        right, unknown = map(int, totals.split())
        self.assertEqual([fault for fault in faults if fault.startswith("length")], [])
        self.assertGreater(right, 9 * unknown)
        # Some of glibc's assembly has tables that leave out its pushes.
        self.assertLess(len(faults), right / 1000, faults[:10])

    def test_libc(self):
        self.check("/lib/x86_64-linux-gnu/libc.so.6")

    def test_libm(self):
        self.check("/lib/x86_64-linux-gnu/libm.so.6")
