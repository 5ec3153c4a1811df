"""Filters mean what they say: they add up, count each input once, and tell what they dropped or had to assume."""
import json
import os
import shutil
import unittest

from ctf_writer import begin, end, numbers, read_events, work, write_raw, write_trace
from harness import scratch, unspool, unspool_json
from recordings import program

SECOND = 10**9


def slices(*arguments):
    result = unspool("export", "--format", "chrome", *arguments)
    entries = json.loads(result.stdout)["traceEvents"]
    return [(entry["tid"], round(entry["dur"] * 1000)) for entry in entries if entry.get("cat") == "span"], result.stderr


class TestRepeats(unittest.TestCase):
    def test_every_where_holds(self):
        trace = write_trace([work(n, 11, n) for n in range(1, 9)])
        self.assertEqual(numbers(trace, "--where", "n == 1 || n > 4", "--where", "n < 7", "--where", "n != 5"), [1, 6])
        self.assertIn("'n < 3) || (n', column 6", unspool("print", trace, "--where", "n", "--where", "n < 3) || (n", status=2).stderr)

    def test_every_where_holds_for_a_span(self):
        trace = write_trace([event for n, path, status in ((1, b"/a", 500), (2, b"/a", 200), (3, b"/b", 500))
                             for event in (begin(10 * n, 11, n, path), work(10 * n + 1, 11, n), end(10 * n + 2, 11, n, status))])
        both = "--where", "path == /a", "--where", "status == 500"
        self.assertEqual(numbers(trace, "--during", "app:request", *both), [1])
        self.assertEqual(unspool_json("report", "--spans", trace, *both)["rows"][0]["count"], 1)

    def test_a_recording_counts_once(self):
        folder = scratch()
        path = program({"main": [1] * 5}).write(folder / "a.data")
        (folder / "soft").symlink_to(path)
        os.link(path, folder / "hard")
        for other in (path, f"{folder}/./a.data", folder / "soft", folder / "hard", "-"):
            with path.open() as file:
                self.assertEqual(unspool_json("info", path, "-i", other, stdin=file)["events"], 5, other)
        self.assertEqual(unspool_json("info", path, shutil.copy(path, folder / "copy"))["events"], 10)

    def test_a_trace_counts_once(self):
        folder = scratch()
        path, outer = program({"main": [1] * 5}).write(folder / "a.data"), folder / "a.data.ctf"
        outer.mkdir()
        inner = write_trace([work(1, 11, 1)], folder=outer / "one")
        write_trace([work(2, 21, 2)], folder=outer / "two")
        (folder / "link").symlink_to(inner)
        for inputs in ((path, outer), (outer, path), (inner, path), (path, folder / "link"), (folder, path), (path, path, outer)):
            self.assertEqual(unspool_json("info", *inputs)["by_name"], {"cpu-clock": 5, "app:work": 2}, inputs)


class TestEmptyResults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.trace = write_trace([begin(1, 11, 1), work(2, 11, 1), end(3, 11, 1), work(SECOND, 21, 2)])

    def said(self, *arguments):
        return unspool(*arguments, self.trace).stderr

    def test_every_command_names_the_filter(self):
        path = program({"main": [1] * 5}).write(scratch() / "a.data")
        for command in (["print"], ["info"], ["report"], ["script"], ["annotate", "main"], ["diff", path],
                        ["view", "--no-open", "-o", scratch() / "page.html"], ["export", "-o", scratch() / "out.ctf"],
                        *(["export", "--format", name] for name in ("folded", "svg", "html", "firefox", "chrome"))):
            self.assertRegex(unspool(*command, path, "--time", "0,0.1", status=None).stderr,
                             r"--time '0,0.1' leaves no event: the first is at 1\.001000000 .* \+0,\+0\.1", command)

    def test_only_the_filter_at_fault_is_named(self):
        innocent = {"--event": "app:*", "--pid": "10,20", "--tid": "11,21", "--cpu": "0", "--comm": "t*", "--where": "tid > 0"}
        for option, value in {"--event": "app:shape", "--pid": "5", "--tid": "5", "--cpu": "5", "--comm": "x", "--where": "n > 9"}.items():
            words = [word for pair in {**innocent, option: value}.items() for word in pair]
            self.assertEqual(self.said("print", *words), f"unspool: {option} '{value}' leaves no event\n")

    def test_filters_that_only_together_leave_none(self):
        self.assertIn("--pid '10' and --where 'n == 2' together", self.said("print", "--pid", "10", "--where", "n == 2"))
        self.assertIn("--pid '10' leaves no event within --time '50%,'", self.said("print", "--pid", "10", "--time", "50%,"))

    def test_spans(self):
        for command in (["report", "--spans"], ["print", "--during", "app:request"]):
            self.assertIn("--where 'id == 9' leaves none of the 1 spans", self.said(*command, "--where", "id == 9"))
        self.assertRegex(self.said("report", "--spans", "--pid", "20"), "no span begins .* --pid '20'")

    def test_silence_where_no_filter_is_at_fault(self):
        self.assertEqual(self.said("print", "--pid", "20"), "")
        self.assertEqual(unspool("print", program({}).write(scratch() / "a.data"), "--pid", "5").stderr, "")


class TestUnfinishedSpans(unittest.TestCase):
    def test_it_is_drawn_to_the_last_event_of_its_thread_and_reported(self):
        trace = write_trace([begin(10, 11, 1), work(40, 11, 1), begin(50, 12, 2), end(60, 12, 2), work(1000, 12, 2)])
        drawn, said = slices(trace)
        self.assertEqual(drawn, [(11, 30), (12, 10)])
        for text in (said, unspool("report", "--spans", trace).stderr, unspool("print", "--during", "app:request", trace).stderr):
            self.assertRegex(text, "1 of the 2 spans .*never ended")

    def test_it_ends_where_a_recording_says_that_its_thread_did(self):
        for name in ("exit", "exec"):
            recording = program({"main": [1] * 2})
            if name == "exit":
                recording.add(4, recording.pack("IIIIQIIQ", 1, 1, 1, 1, SECOND + 5 * 10**6, 1, 1, SECOND + 5 * 10**6))
            else:
                recording.comm("other", time=SECOND + 5 * 10**6, misc=1 << 13)
            recording.sample([0x10010], SECOND + 9 * 10**6)
            path = recording.write(scratch() / "a.data")
            trace = self.trace_on_the_clock_of(path)
            self.assertEqual(unspool_json("info", path, trace, "--during", "work")["by_name"]["cpu-clock"], 2, name)
            self.assertEqual(slices(path, trace)[0], [(1, 5 * 10**6)])

    def test_a_span_without_samples_says_so(self):
        path = program({"main": [1] * 2}).write(scratch() / "a.data")
        result = unspool("report", path, self.trace_on_the_clock_of(path), "--during", "work", "--time", ",1.0005")
        self.assertIn("no sample is left by --time ',1.0005' and --during 'work'", result.stderr)

    def test_a_filter_gives_no_span_the_end_of_another(self):
        trace = write_trace([begin(10, 11, 1), end(900, 11, 2)], [end(20, 11, 1), begin(800, 11, 2)])
        for cpu, length in ((0, 10), (1, 100)):
            rows = unspool_json("report", "--spans", "--cpu", cpu, trace)["rows"]
            self.assertEqual([(row["count"], row["total"], row["unfinished"]) for row in rows], [(1, length, 0)])
            self.assertEqual(slices(trace, "--cpu", cpu), ([(11, length)], ""))

    def trace_on_the_clock_of(self, path):
        """Makes the recording's clock the monotonic one, and returns a trace whose thread 1 begins a span at 1 s."""
        data = bytearray(path.read_bytes())
        data[104 + 43] |= 2  # use_clockid
        data[104 + 92] = 1  # CLOCK_MONOTONIC
        path.write_bytes(data)
        return write_raw("""clock { name = monotonic; }; typealias integer { size = 64; map = clock.monotonic.value; } := stamp;
            stream { event.header := struct { u8 id; stamp timestamp; }; event.context := struct { u8 vtid; }; };
            event { name = work_begin; id = 0; }; event { name = work_end; id = 1; };""",
                         b"\0" + SECOND.to_bytes(8, "little") + b"\1")

    def small_trace(self, *events, lost=0):
        """Each event is its name, pid and tid, at the times 1, 2, 3..."""
        names = ["a_begin", "a_end", "tick", "sched_process_exit"]
        classes = "".join(f"event {{ name = {name}; id = {index}; }};" for index, name in enumerate(names))
        body = b"".join(bytes([names.index(name), time, pid, tid]) for time, (name, pid, tid) in enumerate(events, 1))
        packets = b"".join((8 * (5 + len(part))).to_bytes(4, "little") + bytes([count]) + part for count, part in ((0, b""), (lost, body)))
        return write_raw("""typealias integer { size = 32; } := u32;
            stream { packet.context := struct { u32 packet_size; u8 events_discarded; };
                     event.header := struct { u8 id; u8 timestamp; }; event.context := struct { u8 vpid; u8 vtid; }; };""" + classes, packets)

    def ticks(self, trace):
        return [event["time"] for event in read_events(trace, "--during", "a", "--event", "tick")]

    def test_a_number_that_is_given_out_again_is_another_thread(self):
        reused = self.small_trace(("a_begin", 1, 7), ("tick", 1, 7), ("tick", 2, 7), ("a_end", 2, 7))
        exited = self.small_trace(("a_begin", 1, 7), ("tick", 1, 7), ("sched_process_exit", 1, 7), ("tick", 1, 7))
        self.assertEqual((self.ticks(reused), slices(reused)[0]), ([2], [(7, 1)]))
        self.assertEqual((self.ticks(exited), slices(exited)[0]), ([2], [(7, 2)]))
        self.assertEqual([(row["count"], row["unfinished"]) for row in unspool_json("report", "--spans", reused)["rows"]], [(0, 1)])

    def test_a_lost_end_comes_before_the_next_beginning(self):
        events = [(name, 1, 7) for name in ("a_begin", "tick", "a_begin", "tick", "a_end", "tick")]
        self.assertEqual(self.ticks(self.small_trace(*events, lost=1)), [2, 4])
        self.assertEqual(self.ticks(self.small_trace(*events)), [2, 4, 6])
        nesting = [(name, 1, 8) for name in ("a_begin", "a_begin", "a_end", "a_end")]
        self.assertEqual(self.ticks(self.small_trace(*events, *nesting, lost=1)), [2, 4, 6])
        self.assertIn("1 events were lost", unspool("report", "--spans", self.small_trace(*events, lost=1)).stderr)
