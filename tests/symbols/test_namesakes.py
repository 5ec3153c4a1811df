"""Different functions have different names, and one function has one."""
from pathlib import Path

from binaries import library
from harness import need, run, scratch, unspool, unspool_json
from mapped import SearchTest, put, stacks
from sweep import names_in, record_all

SCOPES = (Path(__file__).parent / "programs/scopes.cpp").read_text()
UNIT = """#include "common.h"
static HOW int helper(volatile int *p) { for (int i = 0; i < TURNS; i++) *p += i; return *p; }
int NAME(volatile int *p) { return helper(p) + shared(p); }
"""
MAIN = "int a(volatile int *), b(volatile int *);\nint main(void) { volatile int n = 0; a(&n); b(&n); }\n"
CALLED, INLINED = "__attribute__((noinline))", "inline __attribute__((always_inline))"


def build(how, *flags, files=("a.c", "b.c"), compiler="cc", main=False):
    need(compiler)
    folder = scratch()
    (folder / "common.h").write_text(f"static {INLINED} int shared(volatile int *p) {{ return p[0] * 7919; }}\n")
    for name, file, turns in zip("ab", files, ("100000000", "50000000")):
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(UNIT.replace("HOW", how).replace("NAME", name).replace("TURNS", turns))
    (folder / "main.c").write_text(MAIN)
    kind = ["main.c"] if main else ["-shared", "-nostdlib", "-fPIC"]
    run(compiler, "-O1", "-g", "-I.", *flags, *files, *kind, "-o", "x", cwd=folder)
    return folder / "x"


class TestScopes(SearchTest):
    def test_inlined_names_are_the_demanglers(self):
        def names(*flags):
            return names_in(library(*flags, compiler="g++", source=SCOPES, suffix=".cpp"))
        called = names("-O0", "-DCALL=noinline")
        self.assertEqual(len(called), 10)
        self.assertIn("drive(int)::{lambda()#2}::operator()() const", called)
        for flags in [], ["-flto"], ["-gdwarf-4"], ["-gsplit-dwarf"], ["-fdebug-types-section"]:
            with self.subTest(flags):
                self.assertEqual(names("-O1", *flags), called)

    def test_instances_of_a_generic_lambda_share_its_scope(self):
        source = """static void f(volatile int *p) {
            auto add = [p](auto x) __attribute__((always_inline)) { *p = *p + x; }; add(1); add(2.5); }
            void (*g)(volatile int *) = f;"""
        found = {name for name in names_in(library("-O1", compiler="g++", source=source, suffix=".cpp")) if "lambda" in name}
        self.assertEqual(found, {f"f(int volatile*)::{{lambda(auto)#1}}::operator()<{kind}>({kind}) const" for kind in ("int", "double")})

    def test_a_function_is_not_the_lambdas_within_it(self):
        recording = record_all(library("-O1", compiler="g++", source=SCOPES, suffix=".cpp"))

        def annotated(name):
            return {function["symbol"] for function in unspool_json("annotate", name, recording)["functions"]}
        self.assertEqual(annotated("drive"), {"drive(int)"})
        self.assertEqual(annotated("Local::run"), {"drive(int)::Local::run()"})
        self.assertEqual(len(annotated("operator()")), 2)
        self.assertEqual({row["symbol"] for row in unspool_json("report", "--symbols", "drive", recording)["rows"]},
                         {"drive(int)"})


class TestNamesakes(SearchTest):
    def test_each_is_marked_with_its_file(self):
        for how in CALLED, INLINED:
            for compiler, *flags in ("cc",), ("clang", "-fuse-ld=lld"), ("cc", "-fuse-ld=gold"), ("cc", "-gsplit-dwarf"):
                with self.subTest(how=how, compiler=compiler, flags=flags):
                    found = stacks(record_all(build(how, *flags, compiler=compiler)))
                    self.assertEqual({name for stack in found for name in stack},
                                     {"helper [a.c]", "helper [b.c]", "a", "b", "shared"})
                    self.assertNotIn(["helper [a.c]", "b"], found)

    def test_files_of_one_name(self):
        for how in CALLED, INLINED:
            self.assertLessEqual({"helper [x.c]", "helper [x.c #2]"}, names_in(build(how, files=("one/x.c", "two/x.c"))))

    def test_large_module_with_both_at_one_line_and_column(self):
        others = [put(scratch() / f"unit{i}.c", f"int unit{i} = 1;") for i in range(70)]
        found = names_in(build(INLINED, *others))
        self.assertEqual(len([name for name in found if name.startswith("helper")]), 2)
        self.assertEqual([name for name in found if name.startswith("shared")], ["shared"])

    def test_cplusplus(self):
        for how in CALLED, INLINED:
            self.assertLessEqual({"helper(int volatile*) [a.cc]", "helper(int volatile*) [b.cc]"},
                                 names_in(build(how, files=("a.cc", "b.cc"), compiler="g++")))

    def test_commands_agree_without_the_binary(self):
        program, recording = build(CALLED, main=True), scratch() / "perf.data"
        unspool("record", "-o", recording, program)
        one = unspool("annotate", "helper [b.c]", recording).stdout
        self.assertIn("b.c", one)
        self.assertNotIn("a.c", one)
        self.assertRegex(unspool("annotate", "helper", recording).stdout, r"(?s)helper \[a\.c\].*helper \[b\.c\]")
        program.unlink()
        rows = unspool_json("report", "--symbols", "helper", recording)["rows"]
        self.assertEqual({row["symbol"] for row in rows}, {"helper [a.c]", "helper [b.c]"})

    def test_diff_matches_across_builds(self):
        def names(before, after):
            return {row["symbol"] for row in unspool_json("diff", before, after)["rows"] if "helper" in row["symbol"]}
        both, alone = record_all(build(CALLED)), record_all(build(CALLED, files=("a.c",)))
        self.assertEqual(names(both, record_all(build(CALLED, "-O2"))), {"helper [a.c]", "helper [b.c]"})
        self.assertEqual(names(alone, both), {"helper"})
