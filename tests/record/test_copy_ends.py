"""A sampler says why its copy of a stack ends, so the remedy is the one for that cause."""
from harness import compile_program, unspool
from recorder import PROGRAMS, RecorderTest

KERNELS_LIMIT = "the kernel copies at most 64 KiB"
OWN_LIMIT = "no more of the stack was asked for"


class TestCopyEnds(RecorderTest):
    def test_each_end_has_its_remedy(self):
        program = compile_program(PROGRAMS / "short_stack.c")
        for sampler, flags, place, remedy in [
            ("perf", [], "large", KERNELS_LIMIT),
            ("perf", ["--stack-size", 4096], "large", OWN_LIMIT),
            ("perf", [], "apart", "gets past; or the code ran on a sigaltstack"),
            ("ptrace", ["--stack-size", 65528], "large", OWN_LIMIT),  # As much as the kernel copies.
            ("ptrace", [], "apart", "the stack's mapping ends there"),
        ]:
            with self.subTest(sampler=sampler, flags=flags, place=place):
                self.assertIn(remedy, self.record("--sampler", sampler, *flags, program, place).stderr)
                stored = KERNELS_LIMIT in unspool("report", self.path).stderr
                self.assertEqual(stored, remedy == KERNELS_LIMIT)
