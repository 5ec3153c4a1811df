"""Each format holds the stacks that folded stacks do. test_firefox_profiler.py and the viewer's tests have more readers."""
import json
import os
import re
import struct
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import ctf_writer as ctf
from harness import ROOT, UNSPOOL, compile_program, corpus, need, run, scratch, unspool, unspool_json
from recordings import folded, program

HOSTILE = b'</script>"\n\x1b\xff'
STACKS = {"main;parse;lex": [10, 10, 10], "main;walk;walk": [60], ("main", HOSTILE): [7]}
WEIGHTS = {("main", "parse", "lex"): 30, ("main", "walk", "walk"): 60, ("main", '</script>"\n\x1b\\xff'): 7}


def export(source, ending):
    path = scratch() / f"out{ending}"
    unspool("export", source, "-o", path)
    return path


def gecko_stacks(profile):
    stacks = Counter()
    for thread in profile["threads"]:
        for node, *_ in thread["samples"]["data"]:
            names = []
            while node is not None:
                node, frame, *_ = thread["stackTable"]["data"][node]
                names.insert(0, thread["stringTable"][thread["frameTable"]["data"][frame][0]].rpartition(" (in ")[0])
            stacks[tuple(names)] += 1
    return stacks


def simpleperf_records(path):
    data, at = path.read_bytes(), 12
    assert data[:at] == b"SIMPLEPERF\1\0"
    while size := struct.unpack_from("<I", data, at)[0]:
        yield data[at + 4:at + 4 + size]
        at += 4 + size
    assert at + 4 == len(data)


class TestFormats(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = program(STACKS).write(scratch() / "perf.data")
        cls.trace = ctf.write_trace([ctf.begin(1000, 12, 7, HOSTILE), ctf.work(2500, 12, -3), ctf.end(4000, 12, 7, 500)])

    def test_pprof(self):
        need("go")
        path = export(self.path, ".pb.gz")
        raw = run("go", "tool", "pprof", "-raw", "-symbolize=none", path).stdout
        self.assertIn("samples/count cpu/nanoseconds", raw)
        self.assertEqual(re.findall(r"^ +(\d+) +(\d+): ", raw, re.M), [("3", "30"), ("1", "60"), ("1", "7")])
        for expected in ("thread:[demo]", "tid:[1]", "/opt/demo"):
            self.assertIn(expected, raw)
        self.assertRegex(run("go", "tool", "pprof", "-traces", "-symbolize=none", path).stdout, r"30ns +lex\n +parse\n +main\n")

    def test_pprof_has_lines_inlines_and_build_ids(self):
        need("go")
        path = scratch() / "perf.data"
        unspool("record", "-o", path, "--", compile_program(ROOT / "tests/viewer/hot_line.c", "-g", "-Wl,--build-id=0x" + "ab" * 20))
        raw = run("go", "tool", "pprof", "-raw", "-symbolize=none", export(path, ".pprof")).stdout
        self.assertRegex(raw, r"stir \S*hot_line.c:6\b.*\n +main \S*hot_line.c:12\b")
        self.assertIn("hot_line " + "ab" * 20, raw)

    def test_speedscope(self):
        file = json.loads(export(self.path, ".speedscope.json").read_text())
        stacks = Counter()
        for stack, weight in zip(file["profiles"][0]["samples"], file["profiles"][0]["weights"], strict=True):
            stacks[tuple(file["shared"]["frames"][frame]["name"] for frame in stack)] += weight
        self.assertEqual(stacks, WEIGHTS)

    def test_firefox(self):
        self.assertEqual(gecko_stacks(json.loads(export(self.path, ".firefox.json").read_text())), WEIGHTS)
        markers = json.loads(export(self.trace, ".firefox.json").read_text())["threads"][0]["markers"]["data"]
        self.assertEqual(markers[0][1:4], [0, 0.003, 1])
        self.assertEqual(markers[2][5], {"type": "Event", "fields": "n = -3"})

    def test_chrome(self):
        entries = json.loads(export(self.trace, ".chrome.json").read_text())["traceEvents"]
        self.assertEqual([(e["name"], e["ts"], e["dur"], e["tid"]) for e in entries if e["ph"] == "X"], [("app:request", 0, 3, 12)])
        self.assertEqual([e["args"] for e in entries if e["ph"] == "i"][1:], [{"n": -3}, {"id": 7, "status": "SERVER_ERROR"}])
        entries = json.loads(export(self.path, ".chrome.json").read_text())["traceEvents"]
        self.assertEqual(sum(e["args"]["weight"] for e in entries if e.get("cat") == "sample"), 97)

    def test_chrome_spans_that_overlap(self):
        trace = ctf.write_trace([ctf.begin(0, 11, 1), ctf.begin(1000, 11, 2), ctf.end(3000, 11, 1), ctf.end(7000, 12, 2)])
        entries = json.loads(unspool("export", "--format", "chrome", trace, "--span-key", "id").stdout)
        self.assertEqual([(e["ph"], e["id"], e["ts"]) for e in entries["traceEvents"] if e.get("cat") == "span"],
                         [("b", 1, 0), ("e", 1, 3), ("b", 2, 1), ("e", 2, 7)])

    def test_chrome_has_the_span_of_during(self):
        entries = json.loads(unspool("export", "--format", "chrome", self.trace, "--during", "app:request_begin..app:work").stdout)
        self.assertEqual([e["dur"] for e in entries["traceEvents"] if e["ph"] == "X"], [1.5])

    def test_firefox_can_count_samples(self):
        profile = json.loads(unspool("export", "--format", "firefox", self.path, "--weight", "samples").stdout)
        self.assertEqual(gecko_stacks(profile), dict(zip(WEIGHTS, (3, 1, 1))))

    def test_simpleperf(self):
        need("protoc")
        records = [" ".join(run("protoc", "--decode_raw", input=record, text=False).stdout.decode().split())
                   for record in simpleperf_records(export(self.path, ".trace"))]
        self.assertEqual([re.search(r"4: (\d+) 5: 0 }$", r)[1] for r in records if r[0] == "1"], ["10", "10", "10", "60", "7"])
        self.assertIn("2 { 1: 5 2: 0 }", records)
        self.assertIn('4 { 1: 1 2: 1 3: "demo" }', records)

    def test_perf_script_keeps_the_sign_of_a_time(self):
        trace = ctf.write_trace([ctf.work(5 * 10**8, 11, 1), ctf.work(15 * 10**8, 11, 2)], offset=-2)
        self.assertEqual(re.findall(r" (\S+): +app:work", unspool("script", trace).stdout), ["-1.500000", "-0.500000"])

    def test_types_shows_a_long_name_whole(self):
        name = "n" * 300
        trace = ctf.write_raw(f'event {{ name = "e"; fields := struct {{ u8 {name}; }}; }};', b"\1")
        self.assertIn(f" {name}: ", unspool("types", trace).stdout)

    def test_ctf_tells_apart_many_names_that_become_alike(self):
        members = [{"name": chr(0x4e00 + n), "field-class": {"type": "null-terminated-string"}} for n in range(20000)]
        fragments = [{"type": "preamble", "version": 2}, {"type": "data-stream-class"},
                     {"type": "event-record-class", "name": "e", "payload-field-class": {"type": "structure", "member-classes": members}}]
        trace, values = scratch(), [str(n) for n in range(len(members))]
        (trace / "metadata").write_text("".join("\x1e" + json.dumps(fragment) for fragment in fragments))
        (trace / "stream").write_text("\0".join(values) + "\0")
        (event,) = ctf.read_events(export(trace, ".ctf"))
        self.assertEqual(list(event["fields"].values()), values)

    def test_empty_and_failed(self):
        empty = program({}).write(scratch() / "perf.data")
        for ending in (".html", ".pb.gz", ".firefox.json", ".speedscope.json", ".chrome.json", ".trace"):
            path = export(empty, ending)
            good = path.read_bytes()
            if ending.endswith("json"):
                json.loads(good)
            unspool("export", self.path, "--focus", "(", "-o", path, status=2)
            self.assertEqual((path.read_bytes(), list(path.parent.iterdir())), (good, [path]))


class TestOutputFile(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = program(STACKS).write(scratch() / "perf.data")

    def test_spares_its_inputs(self):
        trace = ctf.write_trace([ctf.work(1, 11, 1)])
        for source, target in ((self.path, self.path), (trace, trace / "metadata"), (trace, trace / "stream0"), (trace, trace / "new")):
            before = {path: path.read_bytes() for path in target.parent.iterdir()}
            self.assertIn("give -o another", unspool("export", "--format", "svg", source, "-o", target, status=1).stderr)
            self.assertEqual({path: path.read_bytes() for path in target.parent.iterdir()}, before)

    @unittest.skipUnless(os.access("/dev/shm", os.W_OK), "/dev/shm is not writable")
    def test_a_file_below_dev_is_a_file(self):
        with tempfile.NamedTemporaryFile(dir="/dev/shm", suffix=".svg", buffering=0) as good:
            good.write(b"good")
            unspool("export", self.path, "--focus", "(", "-o", good.name, status=2)
            self.assertEqual(Path(good.name).read_text(), "good")

    def test_adds_to_a_descriptor(self):
        with open(scratch() / "log", "a+") as log:
            print("first", file=log, flush=True)
            unspool("export", "--format", "folded", self.path, "--focus", "lex", "-o", "/dev/stdout", stdout=log)
            self.assertEqual(Path(log.name).read_text(), "first\ndemo;main;parse;lex 3\n")

    def test_spares_a_trace_whose_metadata_has_a_byte_order_mark(self):
        metadata = ctf.write_trace([ctf.work(1, 11, 1)]) / "metadata"
        metadata.write_text(metadata.read_text(), encoding="utf-8-sig")
        self.assertIn("give -o another", unspool("export", "--format", "svg", metadata.parent, "-o", metadata, status=1).stderr)

    def test_what_a_killed_export_left_is_not_in_the_way(self):
        folder = scratch()
        run("sh", "-c", 'touch .unspool-$$.tmp; exec "$@"', "sh", UNSPOOL, "export", self.path, "-o", "out.svg", cwd=folder)
        self.assertEqual(sorted(path.suffix for path in folder.iterdir()), [".svg", ".tmp"])

    def test_modes_follow_the_umask(self):
        for name, mode in (("out.svg", 0o640), ("out.ctf", 0o750)):
            path = scratch() / name
            unspool("export", self.path, "-o", path, umask=0o027)
            self.assertEqual(path.stat().st_mode & 0o777, mode)

    def test_longest_name(self):
        path = scratch() / ("é " * 83 + "xx.svg")
        unspool("export", self.path, "-o", path)
        self.assertEqual(list(path.parent.iterdir()), [path])

    def test_full_disk(self):
        for name in "folded svg html pprof firefox speedscope chrome simpleperf-proto perf-script".split():
            self.assertIn("No space left", unspool("export", "--format", name, self.path, "-o", "/dev/full", status=1).stderr)


class TestGoldens(unittest.TestCase):
    def test_totals_agree(self):
        need("go")
        path = corpus("perf/simpleperf/perf_display_bitmaps.data")
        speedscope, firefox, chrome = (json.loads(export(path, f".{name}.json").read_text()) for name in ("speedscope", "firefox", "chrome"))
        pprof = run("go", "tool", "pprof", "-raw", "-symbolize=none", export(path, ".pprof")).stdout
        counts = {"folded": sum(folded(path).values()),
                  "svg": int(re.search(r"<title>all \((\d+)", export(path, ".svg").read_text())[1]),
                  "pprof": sum(map(int, re.findall(r"^ +(\d+) +\d+: ", pprof, re.M))),
                  "speedscope": sum(len(thread["samples"]) for thread in speedscope["profiles"]),
                  "firefox": sum(gecko_stacks(firefox).values()),
                  "chrome": sum(entry.get("cat") == "sample" for entry in chrome["traceEvents"]),
                  "simpleperf": sum(record[0] >> 3 == 1 for record in simpleperf_records(export(path, ".trace")))}
        self.assertEqual(counts, dict.fromkeys(counts, unspool_json("report", path)["samples"]))

    def test_firefox_agrees_with_simpleperf(self):
        golden = json.loads(corpus("perf/golden/perf_with_jit_symbol.gecko.json").read_text())
        ours = json.loads(export(corpus("perf/simpleperf/perf_with_jit_symbol.data"), ".gecko.json").read_text())
        self.assertEqual(*({t["tid"]: len(t["samples"]["data"]) for t in each["threads"]} for each in (ours, golden)))
        for table in ("samples", "stackTable", "frameTable", "markers"):
            self.assertEqual(ours["threads"][0][table]["schema"], golden["threads"][0][table]["schema"])
