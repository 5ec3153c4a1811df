"""unspool symbolize, against addr2line, llvm-addr2line and objdump."""
import random
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from binaries import SOURCE, build_id, functions, library, pack_symbols, split_debug
from harness import UNSPOOL, need, run, scratch, unspool

SHAPES = (Path(__file__).parent / "programs/shapes.cpp").read_text()
CROSS = ["i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf", "riscv64-linux-gnu"]


def addresses(path):
    return "".join(f"{start + offset:#x}\n" for start, size in functions(path).values() for offset in range(0, size, 2))


def plain(text):
    """Without what the two peers spell differently."""
    return re.sub(r" \(discriminator \d+\)", "", text).replace(":?", ":0").replace("/./", "/").splitlines()


def ours(path, wanted, *flags):
    result = unspool("symbolize", "-afi", *flags, "-e", path, input=wanted)
    assert not result.stderr, result.stderr
    return plain(re.sub(r"(?m)^0x0+(?=.)", "0x", result.stdout))


def llvms(path, wanted):
    need("llvm-addr2line")
    return plain(run("llvm-addr2line", "-afi", "-e", path, input=wanted).stdout)


class Comparison(unittest.TestCase):
    def assert_same(self, found, expected):
        """Quick also for long lists that differ."""
        for index, pair in enumerate(zip(found, expected)):
            self.assertEqual(*pair, expected[max(0, index - 6):index])
        self.assertEqual(len(found), len(expected))

    def check(self, path):
        wanted = addresses(path)
        expected = llvms(path, wanted)
        self.assertGreater(len(expected), 3 * wanted.count("\n"), "nothing was inlined")
        self.assert_same(ours(path, wanted), expected)


class TestNames(unittest.TestCase):
    def test_the_hash_of_control_flow_integrity(self):
        hashed, other = "_ZN1n1fEv$" + "0123456789abcdef" * 2, "_ZN1n1gEv$12"
        path = library(source=f'int f(void) __asm__("{hashed}"), g(void) __asm__("{other}");'
                              "int f(void) { return 1; } int g(void) { return 2; }")
        self.assertLessEqual({"n::f()", other}, set(unspool("elf", "-C", "--dynamic", path).stdout.split()))
        wanted = ("-fC", "-e", path, hex(functions(path)[hashed][0]))
        self.assertEqual(unspool("symbolize", *wanted).stdout, run("addr2line", *wanted).stdout)

    def test_a_label_does_not_reach_over_symbols_that_cannot_be_read(self):
        path = library("-fno-toplevel-reorder", source='__asm__(".text; .globl label; label: nop");' + SOURCE)
        hidden = hex(next(start for name, (start, _) in functions(path).items() if name.startswith("hidden")))
        run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={path.parent / 'x.c'}", path)
        self.assertEqual(unspool("symbolize", "-f", "-e", path, hidden).stdout, "??\n??:0\n")


class TestOutput(Comparison):
    def test_flags_as_addr2line(self):
        # addr2line misnames static functions of C++ where calls are inlined.
        path = library(source="namespace n {" + SOURCE.replace("static ", "") + "}", suffix=".cpp")
        wanted = addresses(path).split() + ["0", "ffffff", ","]
        for flags in ["", "-a", "-f", "-i", "-p", "-s", "-fC", "-fp", "-ip", "-afiCps", "-a -f -i",
                      "--functions --inlines --demangle=auto --pretty-print --basenames --addresses"]:
            with self.subTest(flags):
                self.assertEqual(unspool("symbolize", *flags.split(), "-e", path, *wanted).stdout,
                                 run("addr2line", *flags.split(), "-e", path, *wanted).stdout)

    def test_without_dwarf_as_addr2line(self):
        path = library("-g0", compiler="i686-linux-gnu-gcc")
        wanted = [hex(functions(path)[name][0]) for name in ("hidden", "exported")]
        self.assertEqual(unspool("symbolize", "-afe", path, *wanted).stdout, run("addr2line", "-afe", path, *wanted).stdout)

    def test_answers_before_it_reads_on(self):
        path = library()
        with subprocess.Popen([UNSPOOL, "symbolize", "-f", "-e", path], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True) as process:
            for _ in range(2):
                print(f" {functions(path)['exported'][0]:X}\r", file=process.stdin, flush=True)
                self.assertEqual(process.stdout.readline(), "exported\n")
                self.assertEqual(process.stdout.readline(), f"{path.parent}/x.c:12\n")
        self.assertEqual(process.returncode, 0)

    def test_each_line_gets_an_answer_however_it_ends(self):
        path = library()
        lines = [f"\ufeff{functions(path)['exported'][0]:#x}", "none", f"{functions(path)['exported'][0]:X} "]
        for end in "\n", "\r\n", "\r":
            for text in end.join(lines), end.join(lines) + end:
                self.assertEqual(unspool("symbolize", "-se", path, input=text).stdout, "x.c:12\n??:0\nx.c:12\n")

    def test_bad_input(self):
        self.assertIn("a.out", unspool("symbolize", "0", cwd=scratch(), status=1).stderr)
        self.assertIn("not an ELF", unspool("symbolize", "-e", __file__, "0", status=1).stderr)
        self.assertIn("limit", unspool("symbolize", "-e", library(), input="1" * 2**21, status=1).stderr)

    def test_damaged_dwarf_still_gets_answers(self):
        path, chance = library(), random.Random(1)
        wanted, whole = addresses(path), path.read_bytes()
        spans = re.findall(r"\.debug_\w+ +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", path).stdout)
        for _ in range(40):
            data = bytearray(whole)
            for offset, size in chance.choices(spans, k=4):
                data[int(offset, 16) + chance.randrange(int(size, 16))] = chance.randrange(256)
            path.write_bytes(data)
            answers = unspool("symbolize", "-afi", "-e", path, input=wanted).stdout
            self.assertEqual(len(re.findall(r"(?m)^0x\w{16}$", answers)), wanted.count("\n"))


class TestDwarf(Comparison):
    def test_cpp_from_each_compiler(self):
        for compiler, *flags in [("g++", "-gdwarf-4"), ("g++", "-gdwarf-5"), ("clang++", "-gdwarf-5")]:
            with self.subTest(compiler=compiler, flags=flags):
                self.check(library(*flags, compiler=compiler, source=SHAPES, suffix=".cpp"))

    def test_each_architecture(self):
        for triple in CROSS[:3]:
            with self.subTest(triple):
                self.check(library(compiler=f"{triple}-gcc"))
        self.check(library("--target=aarch64_be-linux-gnu", "-fuse-ld=lld", "-gz", compiler="clang"))

    def test_units_of_two_compilers(self):
        other = library("-c", "-Dexported=second", "-Dtable=more", compiler="clang", name="other.o")
        path = library(other)
        self.assertIn("second", functions(path))
        self.assert_same(ours(path, addresses(path)), llvms(path, addresses(path)))

    def test_link_time_optimisation(self):
        self.check(library("-flto"))

    def test_dwo_files(self):
        for compiler, version in ("gcc", 4), ("gcc", 5), ("clang", 5):
            with self.subTest(compiler=compiler, version=version):
                whole = library(f"-gdwarf-{version}", compiler=compiler)
                split = library(f"-gdwarf-{version}", "-gsplit-dwarf", compiler=compiler, name="split.so",
                                folder=whole.parent)
                self.assertTrue(list(whole.parent.glob("*.dwo")))
                self.assert_same(ours(split, addresses(whole)), llvms(whole, addresses(whole)))


class TestDebugFiles(Comparison):
    def build(self, *flags, **options):
        self.path = library(*flags, **options)
        self.wanted = addresses(self.path)
        self.expected = llvms(self.path, self.wanted)

    def assert_whole(self, *flags):
        self.assert_same(ours(self.path, self.wanted, *flags), self.expected)

    def test_compressed(self):
        self.build()
        for method in "zlib", "zlib-gnu", "zstd":
            run("objcopy", f"--compress-debug-sections={method}", self.path)
            self.assert_whole()

    def test_debug_link(self):
        for flags, place in ([], "x.debug"), (["-Wl,--build-id=none"], ".debug/x.debug"):
            self.build(*flags)
            split_debug(self.path, self.path.parent / place)
            self.assert_whole()
            self.assert_same(ours(self.path.parent / place, self.wanted), self.expected)

    def test_debug_file_of_another_build_is_not_used(self):
        for flags in [], ["-Wl,--build-id=none"]:
            self.build(*flags)
            split_debug(self.path, self.path.parent / "x.debug")
            split_debug(library("-O1", *flags), self.path.parent / "x.debug")
            self.assertNotIn("x.c", unspool("symbolize", "-e", self.path, input=self.wanted).stdout)

    def test_by_build_id(self):
        self.build()
        folder, number = scratch(), build_id(self.path)
        split_debug(self.path, folder / f".build-id/{number[:2]}/{number[2:]}.debug", link=False)
        self.assert_whole("--symfs", folder)

    def test_dwz(self):
        need("dwz")
        self.build()
        twin = shutil.copy(self.path, self.path.parent / "twin.so")
        run("dwz", "-m", "common.debug", "-r", self.path, twin, cwd=self.path.parent)
        run("objcopy", "--compress-debug-sections", self.path.parent / "common.debug")
        self.assert_whole()
        (self.path.parent / "common.debug").unlink()
        self.assertIn("dwz", unspool("symbolize", "-e", self.path, input=self.wanted).stderr)


def names(path, *wanted):
    return unspool("symbolize", "-fCe", path, *map(hex, wanted)).stdout.splitlines()[::2]


class TestSymbols(unittest.TestCase):
    def test_plt_entries_as_objdump(self):
        source = "int a(void), b(void), c(void); int f(void) { return a() + b() + c(); }"
        variants = [(triple, []) for triple in CROSS] + [("x86_64-linux-gnu", flags) for flags in (
            [], ["-fuse-ld=lld"], ["-Wl,-z,now"], ["-fcf-protection", "-Wl,-z,ibtplt"])]
        for triple, flags in variants + [("aarch64-linux-gnu", ["-Wl,-z,force-bti,-z,pac-plt"])]:
            with self.subTest(triple=triple, flags=flags):
                path = library(*flags, compiler=f"{triple}-gcc", source=source)
                entries = dict(re.findall(r"(?m)^(\w+) <(\w@plt)>:", run(f"{triple}-objdump", "-d", path).stdout))
                self.assertEqual(len(entries), 3)
                for offset in 0, 8:
                    self.assertEqual(names(path, *(int(start, 16) + offset for start in entries)), [*entries.values()])

    def test_an_address_past_the_end_has_no_name(self):
        path = library("-g0", "-falign-functions=64")
        start, size = functions(path)["hidden"]
        self.assertEqual(names(path, start, start + size - 1, start + size), ["hidden", "hidden", "??"])

    def test_stripped_and_packed(self):
        path = library("-g0")
        starts = [functions(path)[name][0] for name in ("hidden", "exported")]
        run("strip", path, "-o", f"{path}.stripped")
        self.assertEqual(names(f"{path}.stripped", *starts), ["??", "exported"])
        pack_symbols(path)
        self.assertEqual(names(path, *starts), ["hidden", "exported"])

    def test_demangling(self):
        shown = {"_ZN1a1bEPKc": "a::b(char const*)", "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
                 "_RNvCs1234_5crate4work": "crate::work", "_Znot": "_Znot"}
        path = library("-g0", source="".join(f"int {name}(void) {{ return {n}; }}" for n, name in enumerate(shown)))
        self.assertEqual(names(path, *(functions(path)[name][0] for name in shown)), [*shown.values()])
