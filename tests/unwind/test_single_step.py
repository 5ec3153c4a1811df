"""Walks at every instruction of a program, for each compiler, optimisation level, kind of executable and linker."""
import itertools
import unittest

from harness import need, run, scratch
from toolchains import COMMON, PROGRAMS, X86, X86_64


class SingleStep(unittest.TestCase):
    def check(self, toolchain, triple):
        need("clang", "ld.lld")
        folder, library = scratch(), toolchain.library()
        stepper, stepped, program = folder / "stepper.o", folder / "stepped.o", folder / "program"
        run(toolchain.compiler, "-O2", "-fPIE", *COMMON, "-c", PROGRAMS / "stepper.c", "-o", stepper)
        clang = ("clang", f"--target={triple}")
        for compiler, level in itertools.product([(toolchain.compiler,), clang], ["-O0", "-O2"]):
            run(*compiler, level, "-fPIE", "-c", PROGRAMS / "stepped.c", "-o", stepped)
            for kind, linker in itertools.product([("-pie", *toolchain.link_flags), ("-static",)], ["bfd", "lld"]):
                with self.subTest(compiler=compiler[0], level=level, kind=kind[0], linker=linker):
                    driver = clang if linker == "lld" else (toolchain.compiler,)
                    run(*driver, stepper, stepped, library, *kind, f"-fuse-ld={linker}", "-Wl,-z,lazy", "-o", program)
                    self.assertGreater(int(run(program).stdout), 400)


class TestX86_64(SingleStep):
    def test_every_instruction(self):
        self.check(X86_64, "x86_64-linux-gnu")


class TestX86(SingleStep):
    def test_every_instruction(self):
        self.check(X86, "i686-linux-gnu")
