"""What top shows of a program whose calls are known. tests/record has the tests of its sampling."""
import os
import pty
import re
import select
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import UNSPOOL, compile_program


class TestTop(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = compile_program(Path(__file__).with_name("recursion.c"), "-O0")

    def start(self, *options, **streams):
        process = self.enterContext(subprocess.Popen([UNSPOOL, "top", "-d", "0.05", *options, self.program], **streams))
        self.addCleanup(process.terminate)
        return process

    def test_a_closed_pipe_ends_it_quietly(self):
        process = self.start("--stdio", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        process.stdout.close()
        self.assertEqual((process.stderr.read(), process.wait()), (b"", -signal.SIGPIPE))

    def test_a_recursive_function_has_its_outer_caller(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        self.start(stdin=theirs, stdout=theirs)

        def await_screen(pattern):
            shown, deadline = b"", time.monotonic() + 60
            while not re.search(pattern, shown.rpartition(b"\x1b[H")[2], re.S):
                self.assertLess(time.monotonic(), deadline, shown[-2000:])
                if select.select([ours], [], [], 1)[0]:
                    shown += os.read(ours, 64)

        await_screen(rb"\x1b\[7m[^\n]* (9\d|100)\.\d+% +recursion +descend")
        os.write(ours, b"c")
        await_screen(rb"Callers of descend.*recursion +descend.*recursion +main")
