"""Debug information that lies outside its binary gives the same names as when it lies within."""
import shutil

from harness import need, run, scratch, unspool
from mapped import SearchTest, notices, stacks
from sweep import record_all

# Loops and cold paths give the inlined calls lists of ranges, and the shared header gives dwz something to move.
HEADER = """struct totals { long first, second, third, fourth, fifth, sixth, seventh, eighth; };
void fail(int) __attribute__((cold, noreturn));
static inline __attribute__((always_inline)) int leaf(volatile struct totals *p, int n) {
    for (int i = 0; i < n; i++) { if (p->first == i) fail(i); p->second += p->third * i; }
    return p->fourth;
}
static inline __attribute__((always_inline)) int branch(volatile struct totals *p, int n) {
    return n & 1 ? leaf(p, n) + 1 : leaf(p + 1, n * 3) * 7;
}
"""
UNIT = """#include "shared.h"
static inline __attribute__((always_inline)) int own_NAME(volatile struct totals *p, int n) { return branch(p, n) ^ p->fifth; }
int NAME(volatile struct totals *p, int n) { return own_NAME(p, n) + 2; }
int NAME_again(volatile struct totals *p) { return branch(p, p->sixth) - 5; }
"""
UNITS = "alpha", "beta", "gamma"


def build(compiler, *flags, name="libx.so", folder=None):
    need(compiler)
    folder = folder or scratch()
    (folder / "shared.h").write_text(HEADER)
    for unit in UNITS:
        (folder / f"{unit}.c").write_text(UNIT.replace("NAME", unit))
        run(compiler, "-O2", "-g", "-fPIC", *flags, "-c", f"{unit}.c", cwd=folder)
    run(compiler, "-shared", "-nostdlib", "-Wl,--build-id", *(f"{unit}.o" for unit in UNITS), "-o", name, cwd=folder)
    return folder / name


def remove(folder, *patterns):
    for pattern in patterns:
        for path in folder.glob(pattern):
            path.unlink()


class TestSplit(SearchTest):
    def truth(self, compiler, *flags):
        expected = stacks(record_all(build(compiler, *flags)))
        self.assertIn(["leaf", "branch", "own_gamma", "gamma"], expected)
        return expected

    def check(self, binary, expected):
        """Where it was built, and then from an archive alone."""
        recording = record_all(binary)
        self.assertEqual(stacks(recording), expected)
        lines = unspool("report", "--sort", "symbol,srcline", "--children", recording).stdout
        self.assertIn("shared.h:8", lines)
        archive = self.archived(recording)
        shutil.rmtree(binary.parent)
        self.assertEqual(stacks(recording, "--symfs", archive), expected)

    def test_dwo_files_and_packages(self):
        for compiler in "gcc", "clang":
            for flags in ["-gdwarf-4"], ["-gdwarf-5"], ["-gdwarf-5", "-ffunction-sections"], ["-gdwarf-4", "-gz"]:
                expected = self.truth(compiler, *flags)
                # binutils' dwp cannot read DWARF 5, and llvm-dwp 14 never ends on what GCC writes of it.
                packers = [None, "llvm-dwp", "dwp"] if "-gdwarf-4" in flags else [None] + ["llvm-dwp"] * (compiler == "clang")
                for packer in packers:
                    if packer == "llvm-dwp" and "-gz" in flags:
                        continue  # It reads no compressed sections.
                    with self.subTest(compiler=compiler, flags=flags, packer=packer):
                        binary = build(compiler, *flags, "-gsplit-dwarf")
                        if packer:
                            need(packer)
                            run(packer, *binary.parent.glob("*.dwo"), "-o", f"{binary}.dwp", timeout=20)
                            remove(binary.parent, "*.dwo")
                        self.check(binary, expected)

    def test_other_forms(self):
        for compiler, *flags in (("clang", "-gdwarf-5", "-gsplit-dwarf=single"), ("clang", "-gdwarf-4", "-gsplit-dwarf=single"),
                                 ("clang", "-gdwarf-4", "-gsplit-dwarf", "-fsplit-dwarf-inlining"),
                                 ("gcc", "-gdwarf-5", "-gsplit-dwarf", "-fdebug-types-section"),
                                 ("gcc", "-gdwarf-5", "-gsplit-dwarf", "-gdwarf64"), ("gcc", "-gsplit-dwarf", "-gz=zlib-gnu")):
            with self.subTest(flags):
                self.check(build(compiler, *flags), self.truth(compiler))

    def test_tree_that_was_moved(self):
        binary = build("gcc", "-gsplit-dwarf")
        moved = shutil.move(binary.parent, scratch() / "moved") / binary.name
        self.assertEqual(stacks(record_all(moved)), self.truth("gcc"))

    def test_dwo_of_another_build_is_not_used(self):
        binary, other = build("gcc", "-gsplit-dwarf"), build("gcc", "-gsplit-dwarf", "-Dleaf=stranger")
        for path in other.parent.glob("*.dwo"):
            shutil.copy(path, binary.parent)
        recording = record_all(binary)
        self.assertEqual({len(stack) for stack in stacks(recording)}, {1})
        self.assertIn("alpha.dwo of the same build", notices(recording))

    def test_dwz(self):
        need("dwz")
        for version, form in ("-gdwarf-4", []), ("-gdwarf-5", []), ("-gdwarf-5", ["--dwarf-5"]):
            for compressed in False, True:
                with self.subTest(version=version, form=form, compressed=compressed):
                    binary = build("gcc", version)
                    other = build("gcc", version, "-Dalpha=delta", name="liby.so", folder=binary.parent)
                    run("dwz", *form, "-m", "common.debug", "-r", binary.name, other.name, cwd=binary.parent)
                    for path in [binary, binary.parent / "common.debug"] * compressed:
                        run("objcopy", "--compress-debug-sections", path)
                    self.check(binary, self.truth("gcc", version))
