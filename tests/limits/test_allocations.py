"""Fails allocations in turn. Each run must give the right result or an error, and never crash.

Seeded dice pick a few allocations of each command; with UNSPOOL_EXHAUSTIVE=1 all are tried. Leaks show in a build with
AddressSanitizer.
"""
import os
import random
import re
import shutil
import unittest
from pathlib import Path

import specimens
from binaries import SOURCE, functions, library
from harness import BUILD, ROOT, SANITIZE, UNSPOOL, compile_program, run, scratch, unspool_json

PROGRAMS = Path(__file__).parent / "programs"
PICKS = 6


class AllocationTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        allocator = compile_program(PROGRAMS / "failing_allocator.c", "-shared", "-fPIC")
        cls.environment = {**os.environ, "LD_PRELOAD": str(allocator),
                           "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}
        cls.inputs = specimens.write_files(specimens.recordings(), scratch())
        for name, files in specimens.traces().items():
            specimens.write_files(files, cls.inputs / name)

    def attempt(self, command, number, status=None):
        shutil.rmtree(self.inputs / "output", ignore_errors=True)
        return run(*command, status=status, cwd=self.inputs, env={**self.environment, "FAIL_AT": str(number)})

    @staticmethod
    def allocations(whole):
        return range(1, int(re.search(r"allocations: (\d+)", whole.stderr)[1]) + 1)

    def check(self, *command, outcome=lambda result: result.stdout):
        whole = self.attempt(command, 0, status=0)
        right, numbers = outcome(whole), self.allocations(whole)
        if not os.environ.get("UNSPOOL_EXHAUSTIVE"):
            numbers = random.Random(str(command[1:3])).sample(numbers, min(PICKS, len(numbers)))
        for number in numbers:
            with self.subTest(command=command[1:], allocation=number):
                result = self.attempt(command, number)
                self.assertIn(result.returncode, (0, 1), result.stderr)
                if result.returncode:
                    self.assertRegex(result.stderr, r"^\w+: .")
                else:
                    self.assertEqual(outcome(result), right)

    def check_reader(self, *arguments, **options):
        """A name that there is no memory to demangle is shown as it is stored."""
        self.check(UNSPOOL, *arguments, "--jobs=1", "--no-demangle", **options)

    def events_written(self, _):
        facts = unspool_json("info", "--strict", self.inputs / "output")
        return facts["events"] + facts["lost"]


class TestReaders(AllocationTest):
    def test_each_kind_of_input(self):
        for path in sorted(self.inputs.iterdir()):
            self.check_reader("print", path.name)

    def test_filters(self):
        self.check_reader("print", "requests", "--format=jsonl", "--event=app:*", "--tid=11,22", "--where", "path == /a*")
        self.check_reader("print", "requests", "--time=10%,90%", "--during=app:request", "--where", "path == /a*")
        self.check_reader("report", "requests", "--spans")
        self.check_reader("print", "requests", "--during=app:request_begin..app:request_begin", "--span-key=path")


class TestOutputs(AllocationTest):
    def test_reports(self):
        for option in ("--children", "--tree=callers", "--format=csv"):
            self.check_reader("report", option, "perf")

    def test_exports(self):
        for name in ("folded", "pprof", "firefox", "chrome", "simpleperf-proto", "svg", "speedscope"):
            self.check_reader("export", f"--format={name}", "perf")
        self.check_reader("export", "--format=ctf", "-o", "output", "perf", outcome=self.events_written)

    def test_other_commands(self):
        for name in ("perf", "tracepoint", "requests"):
            self.check_reader("script", name)
        self.check_reader("diff", "perf", "hiperf")
        self.check_reader("info", "--format=json", "perf")
        self.check_reader("types", "--format=json", "lttng")

    def test_binaries(self):
        self.check(UNSPOOL, "elf", "--symbols", library())

    def test_names_are_right_or_memory_is_blamed(self):
        path = library("-gz", source="namespace n {" + SOURCE + "}", suffix=".cpp")
        command = (UNSPOOL, "symbolize", "-fiC", "-e", path, hex(min(functions(path).values())[0]))
        right = run(*command).stdout
        self.assertIn("n::hidden(int volatile*)", right)
        for number in self.allocations(self.attempt(command, 0, status=0)):
            with self.subTest(allocation=number):
                result = self.attempt(command, number)
                self.assertIn(result.returncode, (0, 1), result.stderr)
                if result.stdout != right:
                    self.assertIn("memory", result.stderr)

    def test_a_page_that_lacks_memory_for_some_text_never_crashes(self):
        self.check(UNSPOOL, "export", "--format=html", "perf", outcome=lambda result: bool(result.stdout))


class TestRuntime(AllocationTest):
    def test_walks_and_traces(self):
        program = compile_program(PROGRAMS / "use_runtime.c", f"-I{ROOT}/include", BUILD / "libunspool-rt.a",
                                  *[f"-fsanitize={SANITIZE}"] * bool(SANITIZE))
        self.check(program)
        self.check(program, "trace", "output", outcome=self.events_written)
