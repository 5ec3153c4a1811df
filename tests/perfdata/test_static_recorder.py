"""The static arm64 build reads recordings as the full one does."""
import json
import unittest

from harness import BUILD, SANITIZE, corpus, need, run, unspool


class TestUnderQemu(unittest.TestCase):
    def test_reports_equal_the_full_builds(self):
        need("qemu-aarch64", "readelf")
        if SANITIZE:
            self.skipTest("the static recorder has no sanitizers, so the plain run has covered it")
        recorder = BUILD.parent / "build-arm64" / "unspool"
        if not recorder.exists():
            self.skipTest("`make recorder-arm64` has not been run")
        self.assertNotIn("INTERP", run("readelf", "-l", recorder).stdout)
        for case in json.loads(corpus("perf/expected.json").read_text()):
            if "tracepoint" not in case["traits"]:
                with self.subTest(case["file"]):
                    arguments = ["report", "--no-demangle", "--no-inline", "--children", "--format", "csv", corpus("perf") / case["file"]]
                    self.assertEqual(run("qemu-aarch64", recorder, *arguments).stdout, unspool(*arguments).stdout)
