"""No output takes the place of an input, or of a recording of any form."""
import gzip
import lzma
import os
import shutil
import unittest

from ctf_writer import work, write_trace
from harness import scratch, unspool
from recordings import program


class TestOutputs(unittest.TestCase):
    def setUp(self):
        self.folder = scratch()
        self.map = self.folder / "code.map"
        self.recording = program({"main": [1] * 5}, path=str(self.map))
        self.input = self.recording.write(self.folder / "input.data")
        self.readers = [["export", "--format", "svg", self.input], ["view", "--no-open", self.input], ["diff", self.input, self.input]]

    def check_refused(self, commands, target, *rest):
        """By its own name, and through a link."""
        before, link = target.read_bytes(), scratch() / "link"
        link.symlink_to(target)
        for command in commands:
            for name in (target, link):
                with self.subTest(command=command[0], name=name):
                    self.assertIn("give -o another", unspool(*command, "-o", name, *rest, status=1).stderr)
                    self.assertEqual(target.read_bytes(), before)
        self.assertEqual(list(target.parent.glob(".*")), [])

    def test_recordings(self):
        plain = self.recording.file_bytes()
        for data in (plain, self.recording.pipe_bytes(), gzip.compress(plain), lzma.compress(plain)):
            target = self.folder / "other"
            target.write_bytes(data)
            self.check_refused(self.readers, target)
            self.check_refused([["stat"]], target, "true")

    def test_files_of_a_trace(self):
        trace = write_trace([work(1, 11, 1)])
        (trace / "index").mkdir()
        (trace / "index/stream0.idx").write_text("index")
        for name in ("metadata", "stream0", "index/stream0.idx"):
            self.check_refused(self.readers, trace / name)
            self.check_refused([["stat"], ["record"]], trace / name, "true")
        self.assertIn("give -o another", unspool("export", trace, "-o", trace / "again.ctf", status=1).stderr)

    def test_a_stream_that_lies_elsewhere(self):
        trace = write_trace([work(1, 11, 1)])
        moved = (trace / "stream0").rename(self.folder / "stream")
        (trace / "stream0").symlink_to(moved)
        self.check_refused([["export", "--format", "svg", trace]], moved)

    def test_what_names_come_from(self):
        binary = self.folder / "true"
        shutil.copy(shutil.which("true"), binary)
        self.check_refused(self.readers, binary)
        self.check_refused([["stat"], ["record"]], binary, binary)
        self.map.write_text("10000 100 main\n")
        self.check_refused(self.readers, self.map)
        symbols = self.folder / "kallsyms"
        symbols.write_text("ffffffff81000000 T start\n")
        self.check_refused(self.readers, symbols, "--kallsyms", symbols)

    def test_standard_output_that_appends_to_the_input(self):
        for command in (["print", self.input], ["export", "--format", "svg", self.input], ["record", "-o", "-", "true"]):
            with self.input.open("ab") as file:
                unspool(*command, stdout=file, status=1)
            self.assertEqual(self.input.read_bytes(), self.recording.file_bytes())

    def test_an_earlier_export_is_replaced_and_keeps_its_mode(self):
        target = self.folder / "cpu.pb.gz"
        unspool("export", self.input, "-o", target)
        target.chmod(0o640)
        unspool("export", self.input, "-o", target)
        self.assertEqual(os.stat(target).st_mode & 0o777, 0o640)
