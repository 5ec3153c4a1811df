"""record --trace, and export --format ctf."""
import json
import os
import re
import unittest

from harness import ROOT, corpus, need, run, scratch, unspool, unspool_json
from tracing import PROGRAMS, babeltrace, build, events, trace


class TestRecord(unittest.TestCase):
    def setUp(self):
        self.folder = scratch()

    def record(self, *arguments, **options):
        return unspool("record", *arguments, cwd=self.folder, **options)

    def counts(self, name):
        return unspool_json("info", self.folder / name)["by_name"].get("test:count")

    def test_the_profile_of_the_requests_that_failed(self):
        self.record("--trace", "app:request*", "--", build(ROOT / "examples/server.c"))
        failed = unspool_json("report", "--during", "app:request", "--where", "status == SERVER_ERROR", cwd=self.folder)
        self.assertEqual(failed["rows"][0]["symbol"], "retry_database")
        self.assertNotIn("render_page", [row["symbol"] for row in failed["rows"]])
        self.assertEqual(unspool_json("report", cwd=self.folder)["rows"][0]["symbol"], "render_page")
        self.assertNotIn("app:render_begin", unspool_json("info", cwd=self.folder)["by_name"])

    def test_a_trace_stays_with_its_recording(self):
        program = build(PROGRAMS / "scenarios.c")
        for count in (1, 2, 3):
            self.record("--trace", "test:*", "--", program, "count", count)
        self.record("--trace", "test:*", "--", self.folder / "missing", status=127)
        self.assertEqual((self.counts("perf.data"), self.counts("perf.data.old")), (3, 2))
        self.record("--", "true")
        self.assertEqual(sorted(os.listdir(self.folder)), ["perf.data", "perf.data.old", "perf.data.old.ctf"])
        self.assertEqual(self.counts("perf.data.old"), 3)

        (self.folder / "perf.data.old.ctf").rename(self.folder / "perf.data.ctf")
        self.assertIsNone(self.counts("perf.data"))
        self.assertIn("was not recorded with", unspool("info", cwd=self.folder).stderr)

    def test_only_traces_are_replaced(self):
        self.record("--", "true")
        (self.folder / "perf.data.old.ctf/mine").mkdir(parents=True)
        (self.folder / "perf.data.old.ctf/mine/metadata").write_text("precious")
        self.record("--trace", "*", "--", "true")
        self.assertEqual([path.read_text() for path in self.folder.glob("*/mine/*")], ["precious"])

    def test_a_notice_tells_that_nothing_was_traced(self):
        counter = (build(PROGRAMS / "scenarios.c"), "count", 1)
        self.assertIn("emitted no event", self.record("--trace", "*", "--", "true").stderr)
        self.assertIn("no event matched", self.record("--trace", "tset:*", "--", *counter).stderr)
        self.assertNotIn("nothing was traced", self.record("--trace", "test:*", "--", *counter).stderr)
        self.assertNotIn("nothing was traced", self.record("--", "true").stderr)

    def test_info_aligns_the_values_of_long_keys(self):
        self.record("--trace", "test:*", "--", build(PROGRAMS / "scenarios.c"), "count", 1)
        for block in unspool("info", cwd=self.folder).stdout.split("\n\n")[:2]:
            columns = {re.match(r"  \S+( \S+)*  +", line).end() for line in block.splitlines()[1:]}
            self.assertEqual(len(columns), 1, block)

    def test_a_trace_needs_a_command_and_a_file(self):
        self.assertIn("needs a command", self.record("--trace", "*", "-p", os.getpid(), status=2).stderr)
        self.assertIn("beside", self.record("--trace", "*", "-o", "-", "--", "true", status=2).stderr)
        self.assertEqual(os.listdir(self.folder), [])


class TestExport(unittest.TestCase):
    def export(self, source):
        folder = scratch() / "out"
        unspool("export", "--format", "ctf", "-o", folder, source)
        return folder

    def test_a_trace_comes_out_as_it_went_in(self):
        source, _ = trace(build(PROGRAMS / "fields.c"), stacks="test:nested")
        folder = self.export(source)
        self.assertEqual(events(folder), events(source))
        self.assertEqual(sum(" test:" in line for line in babeltrace(folder)), 10)
        self.assertIn("never replaces", unspool("export", "--format", "ctf", "-o", folder, source, status=1).stderr)
        self.assertEqual(os.listdir(folder.parent), ["out"])
        unspool("export", "--format", "ctf", source, status=2)

    def test_samples_keep_their_names_without_the_program(self):
        program, recording = build(ROOT / "examples/server.c"), scratch() / "perf.data"
        unspool("record", "-o", recording, "--trace", "app:*", "--", program)
        program.unlink()
        folder = self.export(recording)
        babeltrace(folder)
        for options in ([], ["--during", "app:render"]):
            self.assertEqual(unspool_json("report", "--children", *options, folder),
                             unspool_json("report", "--children", *options, recording))

    def test_traces_of_the_corpus(self):
        cases = [case for case in json.loads(corpus("ctf/expected.json").read_text()) if 0 < case.get("events", 0) < 3000]
        self.assertTrue(cases)
        need("babeltrace2")
        for case in cases:
            with self.subTest(case["dir"]):
                folder = self.export(corpus("ctf") / case["dir"])
                self.assertEqual(unspool_json("info", "--strict", folder)["by_name"], case["by_name"])
                self.assertEqual(run("babeltrace2", "-c", "sink.utils.counter", "-p", "step=+0", folder).stdout.split()[0],
                                 str(case["events"]))

    def test_android_recordings_keep_their_names(self):
        for name in ("aggregatable_perf1", "wrong_ip_callchain_perf"):
            recording = corpus(f"perf/simpleperf/{name}.data")
            self.assertEqual(unspool("export", "--format", "folded", self.export(recording)).stdout,
                             unspool("export", "--format", "folded", recording).stdout)
