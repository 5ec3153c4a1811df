"""The Firefox Profiler's own importers, in Mozilla's profiler-cli, read the three formats that it knows."""
import json
import os
import subprocess
import time
import unittest
from collections import defaultdict

import ctf_writer as ctf
from harness import ROOT, need, run, scratch, unspool
from recordings import program

CLI = ROOT / "viewer/node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js"
STACKS = {"main;parse;lex": [10**6] * 3, "main;walk;walk": [6 * 10**6], ("main", b'</script>"\xff'): [10**6], "last": [10**6]}


class TestFirefoxProfiler(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need("node", "npm")
        run(ROOT / "tools/install-node-modules")
        cls.path = program(STACKS).write(scratch() / "perf.data")
        cls.trace = ctf.write_trace([ctf.begin(0, 11, 1), ctf.begin(10**6, 11, 2), ctf.work(2 * 10**6, 11, 5),
                                     ctf.end(3 * 10**6, 11, 1), ctf.end(7 * 10**6, 11, 2)])

    def ask(self, question, *export):
        """Starts the server itself, since `load` gives up on one that takes half a second to start."""
        folder = scratch()
        unspool("export", *export, "-o", folder / "profile")
        environment = {**os.environ, "PROFILER_CLI_SESSION_DIR": str(folder)}
        server = subprocess.Popen(["node", CLI, "--daemon", folder / "profile", "--session", "s"], env=environment)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        deadline = time.monotonic() + 60
        command = ["node", CLI, *question.split(), "--session", "s", "--json"]
        while not (folder / "current.txt").exists() or (result := run(*command, env=environment, status=None)).returncode:
            self.assertTrue(server.poll() is None and time.monotonic() < deadline, "the server gave no answer")
            time.sleep(0.05)
        return json.loads(result.stdout)

    def functions(self, name):
        """Its simpleperf importer lists the first function twice, and leaves the last sample out of its range."""
        sums = defaultdict(lambda: (0, 0))
        for each in self.ask("thread functions", self.path, "--format", name)["functions"]:
            self.assertEqual(each["library"], "/opt/demo")
            sums[each["name"]] = (sums[each["name"]][0] + each["selfSamples"], sums[each["name"]][1] + each["totalSamples"])
        return {name: pair for name, pair in sums.items() if name != "last"}

    def markers(self, *export):
        groups = self.ask("thread markers", *export)["byType"]
        return {each["markerName"]: (each["count"], each.get("durationStats", {}).get("max")) for each in groups}

    def test_firefox_repeats_samples_by_their_weight(self):
        self.assertEqual(self.functions("firefox"),
                         {"main": (0, 10), "parse": (0, 3), "lex": (3, 3), "walk": (6, 6), '</script>"\\xff': (1, 1)})

    def test_simpleperf_weighs_milliseconds(self):
        self.assertEqual(self.functions("simpleperf-proto"),
                         {"main": (0, 10), "parse": (0, 3), "lex": (3, 3), "walk": (6, 6), '</script>"\\xff': (1, 1)})

    def test_firefox_names_processes(self):
        self.assertEqual([each["processName"] for each in self.ask("thread list", self.path, "--format", "firefox")["threads"]], ["demo"])

    def test_chrome_has_samples_as_markers(self):
        self.assertEqual(self.markers(self.path, "--format", "chrome"),
                         {"lex": (3, None), "walk": (1, None), "last": (1, None), '</script>"\\xff': (1, None)})

    def test_events_and_spans(self):
        events = {"app:request_begin": (2, None), "app:request_end": (2, None), "app:work": (1, None)}
        for name in ("firefox", "chrome"):
            self.assertEqual(self.markers(self.trace, "--format", name), {**events, "app:request": (2, 7)})
        keyed = self.markers(self.trace, "--format", "firefox", "--span-key", "id")
        self.assertEqual(keyed["app:request"], (2, 6))
