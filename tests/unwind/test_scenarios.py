"""What breaks unwinders, on every architecture: walked in the process, and again on this host from a copy."""
import functools
import re
import unittest
from collections import defaultdict, namedtuple

from harness import need, run, scratch
from toolchains import ARM, ARM64, MUSL, PROGRAMS, RISCV64, X86, X86_64, build_tool

END_ROOT, END_NO_INFO, END_MISSING_REGISTER = 1, 3, 8
GUESSES = {4, 5}

# The program's own frames, innermost first. A * is one or more frames of other code.
EXPECTED = {
    "plain": "report plain run main *",
    "nested_signals": "report inner_handler * outer_handler * nested_signals run main *",
    "alternate_stack": "report inner_handler * alternate_stack run main *",
    "bad_pointer": "report fault_handler * bad_pointer run main *",
    "first_instruction": "report fault_handler * untouched first_instruction run main *",
    "with_alloca": "report plain with_alloca run main *",
    "realigned": "report plain realigned run main *",
    "huge_frame": "report plain huge_frame run main *",
    "noreturn_call": "report never_returns noreturn_call run main *",
    "assembly": "report plain without_cfi assembly run main *",
    "assembly_leaf": "report fault_handler * leaf_without_cfi assembly_leaf run main *",
    "debug_frame": "report plain debug_frame_only debug_frame run main *",
    "thread": "report thread_main *",
    "fiber": "report plain *",
}
OWN_FUNCTIONS = set(" ".join(EXPECTED.values()).split()) - {"*"}
NEEDS_GUESS = {"assembly", "assembly_leaf"}
MAY_NEED_INTERPRETER = {"huge_frame", "realigned", "fiber"}

Walk = namedtuple("Walk", "end addresses methods")


def parse(text):
    walks = defaultdict(dict)
    for scenario, walker, end, *frames in map(str.split, text.splitlines()):
        pairs = [frame.split(":") for frame in frames]
        walks[scenario][walker] = Walk(int(end), [int(pair[0], 16) for pair in pairs], [int(pair[1]) for pair in pairs])
    return walks


@functools.cache
def replay_tool():
    return build_tool(PROGRAMS / "replay.c")


class Scenarios(unittest.TestCase):
    def walk(self, toolchain, *flags):
        need("llvm-nm")
        folder, dumps = scratch(), scratch()
        bare = folder / "debug_frame_only.o"
        toolchain.library()
        run(toolchain.compiler, "-O2", "-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", *flags, "-c",
            PROGRAMS / "debug_frame_only.c", "-o", bare)
        program = toolchain.build("-no-pie", "-fasynchronous-unwind-tables", *flags, PROGRAMS / "scenarios.c", bare,
                                  PROGRAMS / "without_cfi.S")
        symbols = map(str.split, run("llvm-nm", "-S", "--defined-only", program).stdout.splitlines())
        self.functions = [(int(words[0], 16) & ~1, int(words[1], 16), words[3])
                          for words in symbols if words[-1] in OWN_FUNCTIONS]
        local = toolchain.run(program, dumps).stdout
        return parse(local + run(replay_tool(), *dumps.iterdir()).stdout)

    def names(self, walk):
        names = [next((name for start, size, name in self.functions if 0 <= address - start < size), "*")
                 for address in walk.addresses]
        return re.sub(r"\*( \*)+", "*", " ".join(names))

    def assert_same(self, walks, *walkers):
        for walker in walkers:  # Each is called from its own place in the innermost function.
            self.assertEqual((walks[walker].end, walks[walker].addresses[1:]),
                             (walks["cold"].end, walks["cold"].addresses[1:]), walker)

    def check(self, toolchain, *flags, describes_threads=True):
        results = self.walk(toolchain, *flags)
        for scenario in EXPECTED:
            walks = results[scenario]
            with self.subTest(scenario):
                self.assertEqual(self.names(walks["cold"]), EXPECTED[scenario])
                self.assert_same(walks, "warm", "thread", "uncached", "cursor", "backtrace", "replay", "flat")
                if scenario == "thread" and not describes_threads:  # Debian's start_thread has no table there.
                    continue
                self.assertEqual(walks["cold"].end, END_ROOT)
                guessed = GUESSES & set(walks["cold"].methods)
                self.assertEqual(bool(guessed), scenario in NEEDS_GUESS | {"bad_pointer"})
                if scenario in NEEDS_GUESS:
                    self.assertEqual((walks["dwarf"].end, walks["qut"].end), (END_NO_INFO, END_NO_INFO))
                    continue
                self.assert_same(walks, "dwarf")
                if scenario not in MAY_NEED_INTERPRETER or walks["qut"].end != END_MISSING_REGISTER:
                    self.assert_same(walks, "qut")

    def check_frame_pointers(self, toolchain, *flags):
        results = self.walk(toolchain, "-fno-omit-frame-pointer", *flags)
        for scenario in ("plain", "with_alloca", "assembly", "bad_pointer", "first_instruction"):
            with self.subTest(scenario):
                walk = results[scenario]["fp"]
                self.assertRegex(self.names(walk), "^" + re.escape(EXPECTED[scenario].removesuffix(" *")))
                self.assertIn(walk.methods[1], GUESSES)


class TestX86_64(Scenarios):
    def test_dynamic(self):
        self.check(X86_64)

    def test_static(self):
        self.check(X86_64, "-static")

    def test_frame_pointers(self):
        self.check_frame_pointers(X86_64)


class TestX86(Scenarios):
    def test_dynamic(self):
        self.check(X86)

    def test_frame_pointers(self):
        self.check_frame_pointers(X86)


class TestArm64(Scenarios):
    def test_signed_return_addresses(self):
        self.check(ARM64, "-mbranch-protection=standard")

    def test_frame_pointers(self):
        self.check_frame_pointers(ARM64, "-mbranch-protection=standard")


class TestArm(Scenarios):
    def test_thumb(self):
        self.check(ARM, "-mthumb", describes_threads=False)

    def test_arm_static(self):
        self.check(ARM, "-marm", "-static", describes_threads=False)

    def test_frame_pointers(self):
        self.check_frame_pointers(ARM, "-marm")


class TestRiscv64(Scenarios):
    def test_dynamic(self):
        self.check(RISCV64, describes_threads=False)

    def test_frame_pointers(self):
        self.check_frame_pointers(RISCV64)


class TestMusl(Scenarios):
    def test_own_code(self):
        """musl has next to no unwind information, so a stack is sure only as far as its first frame in the library."""
        results = self.walk(MUSL)
        for scenario in EXPECTED.keys() - {"fiber", "nested_signals", "alternate_stack"}:
            with self.subTest(scenario):
                self.assertEqual(self.names(results[scenario]["cold"]), EXPECTED[scenario])
                self.assert_same(results[scenario], "warm", "thread", "uncached", "cursor", "backtrace", "replay")
