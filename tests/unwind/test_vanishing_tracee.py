"""The ptrace sampler, when the only thread that it traces is replaced without a word from the kernel."""
import subprocess
import unittest

from harness import UNSPOOL, compile_program, scratch
from toolchains import PROGRAMS

RECORD = [UNSPOOL, "record", "-q", "--sampler", "ptrace", "--no-inherit"]


class TestExecByUntracedThread(unittest.TestCase):
    def test_the_recording_ends_with_the_command(self):
        program = compile_program(PROGRAMS / "exec_by_thread.c")
        result = subprocess.run([*RECORD, "-o", scratch() / "exec.data", program], input=b"", timeout=60, check=False)
        self.assertEqual(result.returncode, 7)
