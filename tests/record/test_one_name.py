"""Several runs of record that are given one name."""
import shutil
import subprocess
import unittest

from harness import UNSPOOL, scratch, unspool, unspool_json


def start(path, *options, marker="x"):
    """A recorder whose command says that it runs, and ends when its input does."""
    return subprocess.Popen([UNSPOOL, "record", "-q", "-o", path, *options, "--", "sh", "-c", "echo; cat", marker],
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def command_of(path):
    return unspool_json("info", "--strict", path)["inputs"][0]["details"]["command_line"]


class TestAtOnce(unittest.TestCase):
    def test_one_of_many_gets_the_name(self):
        for options in ([], ["--trace", "*"], ["--switch-output", "1h", "--switch-max-files", "1"]):
            folder = scratch()
            recorders = [start(folder / "perf.data", *options, marker=f"run{n}") for n in range(6)]
            running = [n for n, recorder in enumerate(recorders) if recorder.stdout.readline()]
            said = [recorder.communicate()[1] for recorder in recorders]
            self.assertEqual(len(running), 1)
            self.assertEqual([n for n, recorder in enumerate(recorders) if recorder.returncode == 0], running)
            self.assertEqual(sum("another recorder is writing" in text for text in said), 5)
            (file,) = (path for path in folder.iterdir() if path.is_file())
            self.assertTrue(command_of(file).endswith(f"run{running[0]}"))

    def test_a_killed_recorder_holds_no_name(self):
        for options in ([], ["--switch-output", "1h"]):
            path = scratch() / "perf.data"
            recorder = start(path, *options)
            recorder.stdout.readline()
            recorder.kill()
            recorder.wait()
            unspool("record", "-o", path, *options, "true")
            recorder.communicate()
            self.assertEqual(list(path.parent.glob(".*")), [])

    def test_a_file_that_was_deleted_is_no_success(self):
        path = scratch() / "perf.data"
        self.assertIn("deleted", unspool("record", "-o", path, "sh", "-c", f"until rm {path}; do :; done", status=1).stderr)


class TestSwitching(unittest.TestCase):
    def test_a_file_that_a_killed_run_never_published_is_removed(self):
        folder = scratch()
        for name in ".perf.data.2001010100000000.new", ".other.2001010100000000.new", ".perf.data.notes.new":
            (folder / name).touch()
        unspool("record", "-o", folder / "perf.data", "--switch-output", "1h", "true")
        self.assertCountEqual([path.name for path in folder.glob(".*")], [".other.2001010100000000.new", ".perf.data.notes.new"])

    def test_files_of_earlier_runs_count(self):
        folder = scratch()
        path = folder / "perf.data"
        unspool("record", "-o", path, "true")
        shutil.copy(path, folder / "perf.data.keep")
        shutil.copy(path, folder / "other.2001010100000000")
        (folder / "perf.data.2001010100000000").write_text("no recording")
        others = set(folder.iterdir())
        for n in range(4):
            unspool("record", "-o", path, "--switch-output", "1h", "--switch-max-files", 2, "true", f"run{n}")
        self.assertLessEqual(others, set(folder.iterdir()))
        self.assertEqual([command_of(file).split()[-1] for file in sorted(set(folder.iterdir()) - others)], ["run2", "run3"])
