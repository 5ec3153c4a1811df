"""Traces that are cut, damaged or oddly saved."""
import random
import shutil
import unittest

import specimens
from ctf_writer import numbers, packet, read_events, work, write_trace
from harness import corpus, scratch, unspool, unspool_json

EVENTS = [work(n, 11, n) for n in range(6)]
EVENT_SIZE = len(packet(EVENTS[:1], 0)) - 32


def copy_of(relative):
    copy = scratch() / "copy"
    shutil.copytree(corpus("ctf") / relative, copy, copy_function=shutil.copyfile)
    return copy


class TestCutAndDamaged(unittest.TestCase):
    def test_a_cut_stream_gives_its_whole_events_and_a_warning(self):
        trace = write_trace(EVENTS, per_packet=3)
        data = (trace / "stream0").read_bytes()
        ends = [32 * (n // 3 + 1) + EVENT_SIZE * (n + 1) for n in range(6)]
        for size in sorted({*range(1, len(data), 7), ends[0], ends[3]} - {ends[2]}):
            (trace / "stream0").write_bytes(data[:size])
            self.assertEqual(numbers(trace), [n for n in range(6) if ends[n] <= size])
            self.assertIn("stream0 is cut short", unspool("info", trace).stderr)
            unspool("info", "--strict", trace, status=1)

    def test_zero_padding_is_a_cut(self):
        trace = write_trace(EVENTS)
        with open(trace / "stream0", "ab") as stream:
            stream.write(bytes(5000))
        self.assertEqual(numbers(trace), list(range(6)))
        self.assertIn("cut short", unspool("info", "--strict", trace, status=1).stderr)

    def test_good_events_come_before_the_error(self):
        trace = write_trace(EVENTS[:2] + [(2, 11, 99, b"")] + EVENTS[3:])
        result = unspool("print", trace, status=1)
        self.assertEqual(len(result.stdout.splitlines()), 2)
        self.assertIn(f"stream0: byte {32 + 2 * EVENT_SIZE}: no event class has the id 99", result.stderr)

    def test_a_stream_without_a_good_event_is_reported_whatever_the_time(self):
        bad = [(2, 11, 99, b"")]
        for inputs in [write_trace(EVENTS, bad)], [write_trace(EVENTS), write_trace(bad)]:
            result = unspool("print", "--time", ",+0.000000002", *inputs, status=1)
            self.assertEqual(len(result.stdout.splitlines()), 3)
            self.assertIn("no event class has the id 99", result.stderr)

    def test_a_packet_of_stacks_among_events(self):
        files = specimens.traces()["stacks"]
        files["events_2"] += files["stacks_1"]
        self.assertIn("defines stacks", unspool("print", specimens.write_files(files, scratch()), status=1).stderr)

    def test_random_damage_never_crashes(self):
        dice = random.Random(1)
        for relative in ("1.8/valid/made-scopes-aliases-lookup", "1.8/valid/made-compact-wrap-bitfields-le",
                         "1.8/valid/ya-data-complex-sl-arrays", "2/valid/ya-data-vars", "2/valid/ya-data-opts"):
            trace = copy_of(relative)
            files = sorted(path for path in trace.iterdir() if path.is_file())
            for _ in range(40):
                file = dice.choice(files)
                original = file.read_bytes()
                damaged = bytearray(original)
                for _ in range(dice.randint(1, 3)):
                    damaged[dice.randrange(len(damaged))] = dice.choice([0, 255, dice.choice(original), ord("9")])
                file.write_bytes(damaged)
                result = unspool("print", "--time", dice.choice([",", "50%,"]), trace, status=None)
                self.assertIn(result.returncode, (0, 1), result.stderr)
                file.write_bytes(original)


class TestAsSaved(unittest.TestCase):
    def test_crlf_and_a_byte_order_mark(self):
        for relative in ("1.8/valid/made-enum-global-ranges-overlap", "2/valid/ya-data-vars"):
            trace = copy_of(relative)
            expected = read_events(trace)
            metadata = trace / "metadata"
            metadata.write_bytes(b"\xef\xbb\xbf" + metadata.read_bytes().replace(b"\n", b"\r\n"))
            self.assertEqual(read_events(trace), expected)

    def test_a_comment_ends_with_any_kind_of_line(self):
        files = specimens.traces()["lttng"]
        trace = specimens.write_files(files, scratch())
        expected = read_events(trace)
        (trace / "metadata").write_bytes(files["metadata"].replace(b"\n", b"\r"))
        self.assertEqual(read_events(trace), expected)

    def test_overlapping_copies_are_read_once_and_links_may_loop(self):
        trace = copy_of("1.8/valid/bt-trace-with-index")
        shutil.copytree(trace, trace.with_name("again"))
        (trace.parent / "loop").symlink_to(trace.parent)
        self.assertEqual(unspool_json("info", trace.parent)["events"], 4000)

    def test_one_file_of_a_trace(self):
        trace = write_trace(EVENTS)
        for name in ("metadata", "stream0"):
            self.assertIn("name its folder", unspool("info", trace / name, status=1).stderr)
        self.assertNotIn("name its folder", unspool("info", trace / "missing", status=1).stderr)

    def test_a_folder_without_a_trace(self):
        self.assertIn("no CTF trace", unspool("info", scratch(), status=1).stderr)
