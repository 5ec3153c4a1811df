"""Inputs where users keep them, and output to where they send it."""
import os
import shutil
import signal
import subprocess
import unittest

import specimens
from ctf_writer import work, write_trace
from harness import UNSPOOL, run, scratch

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


class TestPlaces(unittest.TestCase):
    def setUp(self):
        root = scratch()
        self.folder = root / "мой 追跡 [x]*"
        specimens.write_files({"a b.data": specimens.recordings()["gzip"]}, self.folder)
        self.trace = write_trace([work(1, 11, 1)], folder=self.folder / "é trace")
        self.command = shutil.copy(UNSPOOL, root)  # Another user may not reach the build.
        run("chmod", "-R", "a+rX,a-w", root)
        self.addCleanup(run, "chmod", "-R", "u+rwX", root)

    def print(self, path, status=0):
        return run(self.command, "print", path, status=status, cwd=self.folder, **NOBODY)

    def test_a_read_only_folder_with_any_name(self):
        self.assertIn("app:work", self.print(self.folder).stdout)
        self.assertIn("main", self.print("a b.data").stdout)

    def test_what_may_not_be_read_is_named(self):
        recording = self.folder / "a b.data"
        for given, locked, mode in ((recording, recording, 0), (self.folder, self.trace / "metadata", 0),
                                    (self.folder, self.trace / "stream0", 0), (self.folder, self.trace, 0),
                                    (self.folder, self.trace, 0o444)):
            locked.chmod(mode)
            errors = self.print(given, status=1).stderr
            self.assertIn(str(locked), errors)
            self.assertIn("Permission denied", errors)
            locked.chmod(0o555)

    def test_a_closed_pipe_ends_print_in_silence(self):
        trace = write_trace([work(n, 11, n) for n in range(20000)])
        with subprocess.Popen([UNSPOOL, "print", trace], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.stdout.close()
            self.assertEqual((process.stderr.read(), process.wait()), (b"", -signal.SIGPIPE))
