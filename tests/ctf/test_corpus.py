"""The CTF corpus: each trace's verdict, counts and times, and the text that babeltrace2 prints for it."""
import json
import unittest

from harness import corpus, need, run, unspool


def cases(verdict):
    return [case for case in json.loads(corpus("ctf/expected.json").read_text()) if case["verdict"] == verdict]


def info(case, **options):
    return unspool("info", "--strict", "--format", "json", corpus("ctf") / case["dir"], **options)


class TestVerdicts(unittest.TestCase):
    def test_valid_traces_give_their_counts_times_and_losses(self):
        for case in cases("valid"):
            with self.subTest(case["dir"]):
                found = json.loads(info(case).stdout)
                self.assertEqual(found["format"], "ctf-" + case["version"])
                self.assertEqual((found["events"], found["by_name"]), (case["events"], case["by_name"]))
                self.assertEqual(found["lost"], case.get("discarded_events", 0))
                # babeltrace2 takes a sequence number that goes back for a loss of nearly 2^64 packets.
                if case.get("discarded_packets", 0) < 2**63:
                    self.assertEqual(found["lost_packets"], case.get("discarded_packets", 0))
                if "first_ns" in case:
                    self.assertEqual((found["first_time"], found["last_time"]),
                                     (int(case["first_ns"]), int(case["last_ns"])))

    def test_invalid_traces_fail_with_the_file_and_the_place(self):
        for case in cases("invalid"):
            with self.subTest(case["dir"]):
                self.assertRegex(info(case, status=1).stderr, case["dir"] + r"/.*(line|byte) \d+")

    def test_disputed_traces_are_read_or_refused(self):
        for case in cases("either"):
            with self.subTest(case["dir"]):
                result = info(case, status=None)
                self.assertIn(result.returncode, (0, 1))
                if result.returncode == 0 and "events_if_read" in case:
                    self.assertEqual(json.loads(result.stdout)["events"], case["events_if_read"])


class TestText(unittest.TestCase):
    def test_first_lines_are_those_of_babeltrace2(self):
        for folder, lines in json.loads(corpus("ctf/first-events.json").read_text()).items():
            with self.subTest(folder):
                text = unspool("print", "--clock-gmt", corpus("ctf") / folder).stdout
                # This one's host name holds newlines, which babeltrace2 lets through and we escape.
                if folder.endswith("string-literal-escape"):
                    text = text.replace("\\x0a", "\n")
                self.assertEqual(text.split("\n")[:len(lines)], lines)

    def test_whole_traces_read_as_in_babeltrace2(self):
        need("babeltrace2")
        for name, flags in (("bt-lttng-tracefile-rotation-kernel", []), ("bt-rotation-chunk-*", ["--no-delta"]),
                            ("tc-ros2", ["--clock-seconds"]), ("tc-flipping-endianness", ["--clock-gmt"]),
                            ("made-compact-wrap-bitfields-be", []), ("made-barectf3-bitfields", [])):
            with self.subTest(name):
                folders = sorted(corpus("ctf/1.8/valid").glob(name))
                ours, theirs = unspool("print", *flags, *folders), run("babeltrace2", *flags, *folders)
                for line, expected in zip(ours.stdout.splitlines(), theirs.stdout.splitlines(), strict=True):
                    self.assertEqual(line, expected)


class TestOtherOutputs(unittest.TestCase):
    def test_types_and_jsonl_are_json(self):
        for case in cases("valid"):
            if 0 < case["events"] < 1000:
                with self.subTest(case["dir"]):
                    folder = corpus("ctf") / case["dir"]
                    events = [json.loads(line) for line in unspool("print", "--format", "jsonl", folder).stdout.splitlines()]
                    tree = json.loads(unspool("types", "--format", "json", folder).stdout)
                    declared = {event["name"] for facility in tree["facilities"] for event in facility["events"]}
                    self.assertEqual(len(events), case["events"])
                    self.assertLessEqual({event["name"] for event in events}, declared)
