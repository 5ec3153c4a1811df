"""Real recordings of perf, simpleperf and hiperf, against the values that other readers found in them."""
import collections
import gzip
import json
import re
import unittest

from harness import corpus, scratch, unspool, unspool_json
from recordings import events, folded


# Samples that the corpus's parser left without a name although the file names them: in kernel modules that are mapped
# by their bare names, and in a symbol map, which has no mapping.
NAMED_BY_US = {"hiperf/perf.data.libreport": 8, "simpleperf/perf_with_generic_git_symbols.data": 59}


def cases(dialect):
    return [case for case in json.loads(corpus("perf/expected.json").read_text()) if case["file"].startswith(dialect)]


class Dialect:
    def test_counts(self):
        for case in cases(self.folder):
            with self.subTest(case["file"]):
                info = unspool_json("info", "--strict", corpus("perf") / case["file"])
                self.assertEqual((info["format"], info["events"]), (self.format, case["samples"]))
                self.assertEqual(info.get("arch"), case["arch"])
                expected = collections.Counter()
                for name, count in zip(case["events"], case["event_samples"]):
                    expected[name] += count
                found = +collections.Counter(info["by_name"])
                if case.get("event_names_derived"):
                    self.assertEqual(sorted(found.values()), sorted((+expected).values()))
                else:
                    self.assertEqual(found, +expected)

    def test_symbols(self):
        for case in cases(self.folder):
            with self.subTest(case["file"]):
                rows = unspool_json("report", "--sort", "event,symbol,module", "--show-art-frames", "--no-demangle",
                                    corpus("perf") / case["file"])["rows"]
                self.assertEqual(sum(row["self"] for row in rows), case["samples"])
                for top in case.get("top_symbols", []):
                    name = top.get("stored", top["symbol"])
                    found = sum(row["self"] for row in rows if (row["symbol"], row["module"]) == (name, top["dso"]))
                    self.assertEqual(found, top["samples"], top)
                if "unresolved_samples" in case:
                    unnamed = sum(row["self"] for row in rows if re.fullmatch(r"\[.*\]", row["symbol"]))
                    self.assertEqual(unnamed, case["unresolved_samples"] - NAMED_BY_US.get(case["file"], 0))


class TestLinux(Dialect, unittest.TestCase):
    folder, format = "linux", "perf"

    def test_standard_input(self):
        for name in ["perf.data.piped.target-3.4", "sleep.compressed2.pipe.data", "perf.data.group_desc-4.14"]:
            with self.subTest(name):
                path = corpus("perf/linux") / name
                piped = unspool("script", "-", input=path.read_bytes(), text=False).stdout
                self.assertEqual(piped, unspool("script", path, text=False).stdout)
                self.assertTrue(piped)

    def test_time_order(self):
        for name in ["perf.data.systemwide.5-3.8", "perf.data.piped.hw_and_sw-3.4"]:
            times = [event["time"] for event in events(corpus("perf/linux") / name)]
            self.assertGreater(len(times), 4000)
            self.assertEqual(times, sorted(times))


class TestSimpleperf(Dialect, unittest.TestCase):
    folder = format = "simpleperf"

    def test_every_stack_equals_simpleperfs(self):
        golden = gzip.decompress(corpus("perf/golden/perf_display_bitmaps.perf-script.gz").read_bytes()).decode()
        expected = [[int(line.split()[0], 16) for line in block.splitlines()[1:]] for block in golden.strip().split("\n\n")]
        path = corpus("perf/simpleperf/perf_display_bitmaps.data")
        everything = [[int(frame["address"], 16) for frame in event["stack"]] for event in events(path, "--show-art-frames")]
        self.assertEqual(len(everything), len(expected))
        for ours, theirs in zip(everything, expected):
            rest = iter(ours)
            self.assertTrue(all(address in rest for address in theirs))
        depths = sum(stack.count(";") * count for stack, count in folded(path).items())
        self.assertEqual(depths, sum(map(len, expected)))

    def test_callers_and_weights_equal_simpleperfs(self):
        golden = corpus("perf/golden/perf_with_jit_symbol.foldedstack_with_kernel").read_text().splitlines()
        expected, found = collections.Counter(), collections.Counter()
        for line in golden:
            stack, _, weight = line.rpartition(" ")
            expected[stack.split(";")[0], stack.count(";")] += int(weight)
        for stack, weight in folded(corpus("perf/simpleperf/perf_with_jit_symbol.data"), "--weight", "period").items():
            found[stack.split(";")[0], stack.count(";") - 1] += weight
        self.assertEqual(found, expected)

    def test_waiting_and_running_fit_in_the_wall_clock(self):
        path = corpus("perf/simpleperf/perf_with_trace_offcpu_v2.data")
        times = [event["time"] for event in events(path)]
        report = unspool_json("report", "--weight", "time", "--sort", "tid", path)
        self.assertEqual((report["samples"], report["unit"]), (304, "ns"))
        self.assertAlmostEqual(report["rows"][0]["self_weight"] / (times[-1] - times[0]), 1, delta=0.1)


class TestHiperf(Dialect, unittest.TestCase):
    folder = format = "hiperf"

    def test_stack_tables(self):
        depths = [len(event["stack"]) for event in events(corpus("perf/hiperf/dwarf.compress.data"))]
        self.assertEqual(sum(depth >= 20 for depth in depths), 13)

    def test_gzip(self):
        plain, packed = corpus("perf/hiperf/report_test.data"), scratch() / "perf.data.gz"
        packed.write_bytes(gzip.compress(plain.read_bytes()))
        self.assertEqual(folded(packed), folded(plain))
        self.assertEqual(sum(folded(packed).values()), 20)
