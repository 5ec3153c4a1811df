"""unspool stack, on processes that the tests start."""
import re
import subprocess
import time
import unittest
from pathlib import Path

from binaries import split_debug
from harness import UNSPOOL, compile_program, need, run, scratch, unspool, unspool_json
from toolchains import PROGRAMS, X86

SLEEPER = ["wait_for_input"] + ["descend"] * 10 + ["sleeper"]


def own_names(thread):
    return [frame["symbol"] for frame in thread["stack"] if "sleepers" in frame.get("module", "")]


def states(pid):
    return [path.read_text().rpartition(") ")[2][0] for path in Path(f"/proc/{pid}/task").glob("*/stat")]


class TestStack(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = compile_program(PROGRAMS / "sleepers.c", "-g")

    def start(self, program, threads, *arguments):
        process = subprocess.Popen([program, str(threads), *arguments], stdin=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.settle(process, threads + 1)
        return process

    def settle(self, process, threads):
        """Waits until every thread has been asleep twice in a row."""
        deadline, asleep = time.monotonic() + 60, 0
        while asleep < 2:
            now = states(process.pid)
            asleep = asleep + 1 if len(now) == threads and set(now) <= set("SDZ") else 0
            self.assertLess(time.monotonic(), deadline, now)
            time.sleep(0.01)

    def assert_stacks(self, process, *flags):
        first, *others = unspool_json("stack", process.pid, *flags)["threads"]
        self.assertEqual([own_names(thread) for thread in (first, *others)],
                         [["wait_for_input", "main", "_start"], SLEEPER, SLEEPER])
        self.assertTrue(all(thread["complete"] for thread in (first, *others)))

    def test_each_mode_and_the_process_goes_on(self):
        process = self.start(self.program, 2)
        for mode in ("mix", "qut", "dwarf"):
            self.assert_stacks(process, "--unwind", mode)
        process.stdin.close()
        process.stdin = None
        self.assertEqual(process.wait(), 0)

    def test_same_addresses_as_elfutils(self):
        need("eu-stack")
        process = self.start(self.program, 2)
        ours = [int(frame["address"], 16) for thread in unspool_json("stack", process.pid)["threads"]
                for frame in thread["stack"]]
        self.settle(process, 3)
        theirs = re.findall(r"0x\w+", run("eu-stack", "-q", "-p", process.pid).stdout)
        self.assertEqual(sorted(ours), sorted(int(address, 16) for address in theirs))

    def test_text(self):
        text = unspool("stack", self.start(self.program, 1).pid, "--max-frames", 6).stdout
        self.assertRegex(text, r"Thread \d+ \(sleep\) \\x1br\):\n  #0 ")
        self.assertRegex(text, r"#5 +0x\w+  descend \(sleepers\)\n  \[truncated: depth limit\]")

    def test_debug_file_in_a_symfs_folder(self):
        program, symfs = compile_program(PROGRAMS / "sleepers.c", "-g"), scratch()
        split_debug(program, symfs / "sleepers.debug", link=False)
        self.assert_stacks(self.start(program, 2), "--symfs", symfs)

    def test_32_bit_process(self):
        program = compile_program(PROGRAMS / "sleepers.c", *X86.link_flags, compiler=X86.compiler)
        self.assert_stacks(self.start(program, 2))

    def test_deleted_program(self):
        program = compile_program(PROGRAMS / "sleepers.c", "-static")
        self.assert_complete_without(program, self.start(program, 1))

    def test_deleted_library(self):
        library = compile_program(PROGRAMS / "sleepers.c", "-shared", "-fPIC", output=scratch() / "libsleepers.so")
        self.assert_complete_without(library, self.start(compile_program(library), 1))

    def assert_complete_without(self, path, process):
        path.unlink()
        threads = unspool_json("stack", process.pid, "--unwind", "dwarf")["threads"]
        self.assertEqual([thread["end"] for thread in threads], ["root reached"] * 2)

    def test_first_thread_has_ended(self):
        threads = unspool_json("stack", self.start(self.program, 1, "leave").pid)["threads"]
        self.assertEqual([own_names(thread) for thread in threads], [SLEEPER])

    def test_uninterruptible_thread(self):
        first, other = unspool_json("stack", self.start(self.program, 1, "vfork").pid)["threads"]
        self.assertIn("vfork", first["stack"][0]["symbol"])
        self.assertEqual(own_names(other), SLEEPER)

    def test_killed_midway(self):
        process = self.start(self.program, 200)
        for delay in range(0, 20, 2):
            with subprocess.Popen([UNSPOOL, "stack", str(process.pid)], stdout=subprocess.DEVNULL) as tool:
                time.sleep(delay / 1000)
                tool.kill()
        self.settle(process, 201)
        self.assertIsNone(process.poll())

    def test_errors(self):
        self.assertIn("there is no process", unspool("stack", 2**31 - 1, status=1).stderr)
        self.assertIn("not a process id", unspool("stack", "12x", status=2).stderr)
        self.assertIn("one process id", unspool("stack", status=2).stderr)
