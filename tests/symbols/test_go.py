"""Stripped Go programs, against Go's own tools and against the same program with its DWARF."""
import os
import random
import unittest

from binaries import functions
from harness import need, run, scratch, unspool
from mapped import Mapped, put
from recordings import REGS, STACK, events


def build():
    """The program, and a stripped copy."""
    need("go")
    folder = scratch()
    put(folder / "main.go", "package main\n\nfunc main() {\n\tprintln(1)\n}\n")
    run("go", "build", "-o", "whole", "main.go", cwd=folder, env={**os.environ, "GOARCH": "amd64"})
    run("strip", "whole", "-o", "stripped", cwd=folder)
    return folder / "whole", folder / "stripped"


class TestStripped(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.whole, cls.stripped = build()

    def test_names_and_lines(self):
        wanted = "".join(f"{start + size // 2:#x}\n" for start, size in functions(self.whole).values() if size)
        found = unspool("symbolize", "-f", "-e", self.stripped, input=wanted).stdout.splitlines()
        self.assertIn("main.main", found)
        self.assertEqual(found, run("go", "tool", "addr2line", self.stripped, input=wanted).stdout.splitlines())

    def walks(self, path):
        """From the middle of each function, over a stack that is full of return addresses."""
        recording, chance = Mapped(), random.Random(1)
        recording.sample_type |= REGS | STACK
        recording.register_mask = 3 << 7  # sp and ip.
        recording.load(self.whole, path, base=0)
        places = [start + size // 2 for name, (start, size) in functions(self.whole).items()
                  if size > 2 and not name.endswith(".abi0")]  # Go's DWARF does not mark the roots, which are assembly.
        for time, place in enumerate(places):
            stack = recording.pack("64Q", *chance.choices(places, k=64))
            recording.add(9, recording.pack("QIIQQQ4Q", place, 1, 1, time, 1, 0, 2, 0x9000_0000, place, 512) + stack +
                          recording.pack("Q", 512))
        return [[frame["address"] for frame in event["stack"]] for event in events(recording.save(), "--no-inline")]

    def test_stacks(self):
        expected = self.walks(self.whole)
        self.assertGreater(sum(map(len, expected)), 4 * len(expected))
        for ours, theirs in zip(self.walks(self.stripped), expected, strict=True):
            self.assertEqual(ours, theirs)
