"""A slip in a sort key is answered with the key that was meant."""
import unittest

from harness import scratch, unspool


class TestSortHints(unittest.TestCase):
    def test_the_keys_of_a_report_are_offered(self):
        path = scratch() / "stacks.folded"
        path.write_text("main 1\n")
        for typed, meant in ("symbl", "symbol"), ("modules", "module"), ("line", "srcline"):
            self.assertIn(f"did you mean '{meant}'?", unspool("report", "--sort", typed, path, status=2).stderr)
