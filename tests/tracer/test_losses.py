"""Every event is in the trace or counted as lost, and a flight recorder keeps to its size."""
import collections
import os
import shutil
import unittest

from harness import SANITIZE, UNSPOOL, need, run, scratch, unspool, unspool_json
from tracing import PROGRAMS, babeltrace, build, checked_events, events, functions, trace

WORKERS, COUNT = 3, 5000
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def kept_and_lost(folder):
    info = unspool_json("info", "--strict", folder)
    return info["events"], info["lost"]


def by_thread(found):
    threads = collections.defaultdict(list)
    for event in found:
        if event["name"] == "test:count":
            threads[event["tid"]].append(event["fields"]["n"])
    return list(threads.values())


class Workers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = build(PROGRAMS / "workers.c")


class TestRights(Workers):
    def setUp(self):
        if os.geteuid() != 0 or SANITIZE:
            self.skipTest("needs root, and no sanitizer")

    def test_workers_keep_their_events(self):
        for kind in ("drops-rights", "emits-first", "jailed", "closes"):
            with self.subTest(kind):
                folder, _ = trace(self.program, kind, COUNT, scratch(), stacks="*")
                self.assertEqual(kept_and_lost(folder), (WORKERS * COUNT, 0))
                self.assertEqual(by_thread(checked_events(folder)), [list(range(COUNT))] * WORKERS)

    def test_a_daemon_outlives_its_parent(self):
        self.assertEqual(kept_and_lost(trace(self.program, "daemon", COUNT)[0]), (COUNT, 0))

    def test_a_descriptor_that_the_program_took_over_is_not_used(self):
        own = scratch()
        own.chmod(0o777)
        folder, _ = trace(self.program, "reuses", COUNT, own)
        self.assertEqual(kept_and_lost(folder), (0, WORKERS * COUNT))
        self.assertEqual(list(own.iterdir()), [])

    def test_no_other_user_can_add_to_the_trace(self):
        need("setpriv")
        folder, _ = trace(self.program, "drops-rights", 1)
        folder.parent.chmod(0o755)
        self.assertEqual(run(*AS_NOBODY, "find", folder, "-writable", status=None).stdout, "")
        command = shutil.copy(UNSPOOL, folder.parent)
        self.assertIn("only its owner can read", run(*AS_NOBODY, command, "info", folder).stderr)

    def test_a_recording_takes_its_workers_along(self):
        recording = scratch() / "perf.data"
        for _ in range(3):
            result = unspool("record", "--trace", "test:*", "-o", recording, "--", self.program, "drops-rights", COUNT)
        self.assertNotIn("nothing was traced", result.stderr)
        self.assertEqual(unspool_json("info", recording)["by_name"]["test:count"], WORKERS * COUNT)
        self.assertEqual(len(list(recording.parent.iterdir())), 4)


class TestFullDisk(Workers):
    def test_children_count_in_the_trace_of_their_parent(self):
        for kind in ("full", "full-and-replaced"):
            with self.subTest(kind):
                folder, _ = trace(self.program, kind, COUNT)
                self.assertEqual(kept_and_lost(folder), (0, WORKERS * COUNT))
                for command in (["print"], ["report"], ["export", "--format", "chrome"]):
                    self.assertRegex(unspool(*command, folder).stderr, f"{WORKERS * COUNT} events .*lost")

    def test_a_child_starts_once_there_is_room(self):
        self.assertEqual(kept_and_lost(trace(self.program, "full-at-first", COUNT)[0]), (WORKERS * (COUNT - 1), WORKERS))

    def test_record_tells_of_the_loss(self):
        result = unspool("record", "--trace", "test:*", "-o", scratch() / "perf.data", "--", self.program, "full", COUNT)
        self.assertIn(f"{WORKERS * COUNT} traced events were lost", result.stderr)

    def test_a_trace_that_cannot_start_is_reported(self):
        for variables, cause in (({"UNSPOOL_TRACE": f"{self.program}/below"}, "Not a directory"),
                                 ({"UNSPOOL_TRACE": str(scratch()), "UNSPOOL_RING_MB": "lots"}, "UNSPOOL_RING_MB")):
            environment = {**os.environ, **variables}
            self.assertRegex(run(self.program, "alone", 1, env=environment).stderr, f"^unspool: .*{cause}.*runs untraced\n$")
            reader, writer = os.pipe()
            os.close(reader)
            run(self.program, "alone", 1, env=environment, stderr=writer)
            os.close(writer)


class TestRing(Workers):
    def check_size(self, folder):
        files = [path.stat() for path in folder.glob("*/*")]
        self.assertLessEqual(sum(file.st_size for file in files), 2**20)
        self.assertGreater(sum(file.st_size for file in files), 2**19)

    def test_any_number_of_threads(self):
        for threads, count, stacks in ((4, 50000, ""), (40, 5000, "*"), (400, 300, ""), (400, 300, "*")):
            with self.subTest(threads=threads, stacks=stacks):
                folder, _ = trace(self.program, "threads", count, threads, ring_mb=1, stacks=stacks)
                self.check_size(folder)
                found = events(folder)
                self.assertEqual(found[-1]["fields"], {"text": "last"})
                # What is left of a thread is its end, but for what is counted.
                missing = sum(count - numbers[0] - len(numbers) for numbers in by_thread(found))
                self.assertLessEqual(missing, kept_and_lost(folder)[1])
                if stacks:
                    self.assertEqual({functions(event)[0] for event in found[:-1]}, {"count_from"})

    def test_ever_new_stacks(self):
        folder, _ = trace(self.program, "stacks", 30000, ring_mb=1, stacks="*")
        self.check_size(folder)
        found = events(folder)
        self.assertEqual(by_thread(found), [list(range(30000 - len(found), 30000))])
        for event in found:
            turns = [name == "right" for name in functions(event) if name in ("left", "right")]
            self.assertEqual(sum(bit << place for place, bit in enumerate(reversed(turns))), event["fields"]["n"])
        self.assertTrue(babeltrace(folder))
