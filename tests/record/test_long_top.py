"""`top` lets go of programs that have ended, once their samples have faded."""
import os
import re
import shutil
from pathlib import Path

from harness import UNSPOOL
from recorder import RecorderTest, busy, wait_until

RUNS_EACH_LINE = 'while read -r command; do $command >/dev/null </dev/null; echo done >&2; done'


class TestLongTop(RecorderTest):
    def run_in(self, top, *command):
        print(*command, file=top.stdin, flush=True)
        while top.stderr.readline() not in ("done\n", ""):
            pass

    def test_programs_are_released_and_named_again(self):
        views = self.folder / "views"
        with views.open("w") as output:
            top = self.start(UNSPOOL, "top", "-d", 0.05, "sh", "-c", RUNS_EACH_LINE, stdout=output)
        # A file that is too large to copy stays mapped, which shows whether it is held.
        large = Path(shutil.copy(busy(), self.folder / "large"))
        os.truncate(large, 300 << 20)
        holds = lambda: str(large) in Path(f"/proc/{top.pid}/maps").read_text()
        rows = lambda: len(re.findall(r" large +burn\n", views.read_text()))
        for _ in range(2):
            before = rows()
            self.run_in(top, large, "deep", 200, 0)
            wait_until(lambda: rows() > before)
            self.assertTrue(holds())
            wait_until(lambda: not holds())
        top.stdin.close()
        self.assertEqual(top.wait(), 0)
