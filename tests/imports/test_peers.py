"""Profiles that Go's runtime, Node.js and py-spy wrote, against `go tool pprof` and against the files themselves."""
import json
import re
import sys
import unittest
from collections import Counter
from pathlib import Path

from harness import need, run, scratch, unspool, unspool_json
from profiles import parse_folded, weights

PROGRAMS = Path(__file__).with_name("programs")


def pprof_top(path, *flags):
    """The self and total weight of each function."""
    text = run("go", "tool", "pprof", "-top", "-nodefraction=0", "-symbolize=none", *flags, path).stdout
    rows = re.findall(r"^ *(\d+)[A-Za-z]* +\S+% +\S+% +(\d+)[A-Za-z]* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$", text, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows if int(total)}


def our_top(path, *flags):
    rows = unspool_json("report", path, "--sort", "symbol", "--children", *flags)["rows"]
    return {row["symbol"]: (row["self_weight"], row["total_weight"]) for row in rows if row["total_weight"]}


class TestGo(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need("go")
        cls.folder = scratch()
        run("go", "build", "-o", cls.folder / "work", PROGRAMS / "work.go")
        run(cls.folder / "work", cwd=cls.folder)

    def test_every_value_of_every_profile(self):
        heap = {"alloc_objects": "", "alloc_space": "B", "inuse_objects": "", "inuse_space": "B"}
        kinds = {"cpu": {"samples": "", "cpu": "ns"}, "heap": heap, "allocs": heap, "block": {"contentions": "", "delay": "ns"},
                 "goroutine": {"goroutine": ""}}
        for kind, values in kinds.items():
            path = self.folder / f"{kind}.pprof"
            for value, unit in values.items():
                with self.subTest(kind=kind, value=value):
                    expected = pprof_top(path, f"-sample_index={value}", *[f"-unit={unit}"] * bool(unit))
                    self.assertTrue(expected)
                    self.assertEqual(our_top(path, "--weight", value), expected)
            self.assertEqual(our_top(path), pprof_top(path, *[f"-unit={unit}"] * bool(unit)), kind)

    def test_annotate_gives_a_function_whole(self):
        path = self.folder / "cpu.pprof"
        text = unspool("annotate", "-i", path, "main.spin").stdout
        samples = pprof_top(path, "-sample_index=samples")["main.spin"][1]
        self.assertEqual(re.findall(r"main.spin in work, by cpu: (\d+) samples", text), [str(samples)])
        self.assertIn("sink = mix(sink + 1)", text)

    def test_labels(self):
        path = self.folder / "cpu.pprof"
        expected = pprof_top(path, "-unit=ns", "-tagfocus=tenant=red")
        self.assertIn("main.descend", expected)
        self.assertEqual(our_top(path, "--where", "tenant == red"), expected)

    def test_inlined_calls_and_counts_come_back_from_a_trace(self):
        path, trace = self.folder / "cpu.pprof", scratch() / "trace"
        unspool("export", path, "--format", "ctf", "-o", trace)
        self.assertIn("main.mix", our_top(trace))
        self.assertEqual(our_top(trace, "--weight", "samples"), pprof_top(path, "-sample_index=samples"))

    def test_pprof_reads_our_copy_alike(self):
        for kind, unit, values in ("cpu", "ns", ["samples"]), ("allocs", "B", ["alloc_objects", "inuse_objects", "inuse_space"]):
            path, copy = self.folder / f"{kind}.pprof", scratch() / "copy.pprof"
            unspool("export", path, "--format", "pprof", "-o", copy)
            for flags in [], ["-lines"], *([f"-sample_index={value}"] for value in values):
                self.assertEqual(pprof_top(copy, f"-unit={unit}", *flags), pprof_top(path, f"-unit={unit}", *flags))
            tags = [sorted(run("go", "tool", "pprof", "-tags", file).stdout.splitlines()) for file in (copy, path)]
            self.assertGreater(len(tags[1]), 3)
            self.assertEqual(*tags)
            # pprof merges only profiles that agree in their types of value and of period.
            doubled = {name: (2 * own, 2 * total) for name, (own, total) in pprof_top(path, f"-unit={unit}").items()}
            self.assertEqual(pprof_top(path, f"-unit={unit}", copy), doubled)


class TestNode(unittest.TestCase):
    def test_samples_and_time(self):
        need("node")
        folder = scratch()
        (folder / "work.js").write_text("\nfunction fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\nfib(34);\n")
        run("node", "--cpu-prof", "--cpu-prof-name=out.cpuprofile", "work.js", cwd=folder)
        path = folder / "out.cpuprofile"
        file = json.loads(path.read_text())
        names = {node["id"]: node["callFrame"]["functionName"] for node in file["nodes"]}
        expected = Counter(names[sample] for sample in file["samples"] if names[sample] not in ("", "(root)"))
        self.assertIn("fib", expected)
        found = our_top(path, "--weight", "samples")
        self.assertEqual({name: found[name][0] for name in expected}, expected)
        first = file["startTime"] + min(sum(file["timeDeltas"][:n + 1]) for n in range(len(file["samples"])))
        self.assertEqual(sum(weights(path).values()), 1000 * (file["endTime"] - first))
        self.assertIn("work.js:2", unspool("report", path, "--sort", "srcline").stdout)


class TestPySpy(unittest.TestCase):
    def record(self, form):
        need("py-spy")
        folder = scratch()
        (folder / "work.py").write_text("def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(31)\n")
        # It may fail after it has written its file, when it finds that the program has ended.
        result = run("py-spy", "record", "--subprocesses", "-f", form, "-o", "out", "--", sys.executable, "work.py", "SECRET",
                     cwd=folder, status=None)
        if not (folder / "out").exists():
            self.skipTest(f"py-spy cannot record here: {result.stderr}")
        return folder / "out"

    def test_folded(self):
        path = self.record("raw")
        expected = parse_folded(path.read_text().replace(" work.py SECRET", ""))
        self.assertTrue(any("fib (work.py:2)" in stack for stack in expected))
        self.assertEqual(weights(path), expected)

    def test_speedscope(self):
        path = self.record("speedscope")
        file, expected = json.loads(path.read_text()), Counter()
        for profile in file["profiles"]:
            for stack, weight in zip(profile["samples"], profile["weights"]):
                expected[file["shared"]["frames"][stack[-1]]["name"].replace(" work.py SECRET", "")] += round(weight * 10**9)
        self.assertIn("fib", expected)
        self.assertEqual({name: own for name, (own, _) in our_top(path).items() if own}, expected)
        self.assertNotIn("SECRET", unspool("export", path, "--format", "speedscope").stdout)
