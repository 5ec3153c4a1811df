"""annotate, on stacks that the tracer took, for each architecture."""
import re
import unittest

from harness import need, run, scratch, unspool, unspool_json
from tracing import PROGRAMS, build, toolchains, trace

SOURCE = PROGRAMS / "annotated.c"


def annotate(name, folder):
    (function,) = unspool_json("annotate", name, folder)["functions"]
    return function


def costs(function):
    return {line["text"].split("// ")[1]: (line["self"], line["total"]) for line in function["lines"] if line["total"]}


class TestAnnotate(unittest.TestCase):
    def test_lines_and_instructions(self):
        for chain, flags, call in ((toolchains.X86_64, [], "call"), (toolchains.X86, [], "call"), (toolchains.ARM64, [], "bl"),
                                   (toolchains.ARM, ["-mthumb"], "bl"), (toolchains.ARM, ["-marm"], "bl"),
                                   (toolchains.RISCV64, [], None)):
            with self.subTest(chain.name, flags=flags):
                folder, _ = trace(chain.build("-g", "-O1", *flags, SOURCE), runner=chain.run, stacks="*")
                outer = annotate("outer", folder)
                self.assertEqual((outer["self"], outer["total"]), (4, 4))
                self.assertEqual(costs(outer), {"recursion": (0, 3), "inlined call": (1, 1), "direct": (3, 3)})
                self.assertEqual("why_no_code" in outer, call is None)
                hot = [row["text"] for row in outer["instructions"] if row["self"] and call]
                self.assertTrue(all(re.match(rf"{call}\w* .* <usp_tracepoint_write>", text) for text in hot), hot)
                self.assertEqual(sum(row["self"] for row in outer["instructions"]), 4)

    def test_source_as_editors_save_it(self):
        source = scratch() / SOURCE.name
        source.write_bytes(SOURCE.read_bytes())
        folder, _ = trace(build(source, "-g", "-O1"), stacks="*")
        clean = annotate("outer", folder)["lines"]
        self.assertTrue(all(line["text"] for line in clean))
        for ending in ("\r\n", "\r"):
            source.write_text(SOURCE.read_text(), encoding="utf-8-sig", newline=ending)
            self.assertEqual(annotate("outer", folder)["lines"], clean)

    def test_against_objdump_and_without_the_binary(self):
        need("objdump")
        program = build(SOURCE, "-g", "-O1")
        folder, _ = trace(program, stacks="*")
        listing = run("objdump", "--no-show-raw-insn", "--disassemble=outer", program).stdout
        self.assertEqual([row["address"] for row in annotate("outer", folder)["instructions"]],
                         ["0x" + address for address in re.findall(r"^ +(\w+):\t", listing, re.MULTILINE)])
        inner = annotate("inner", folder)
        self.assertEqual((inner["inlined_into"], costs(inner)), ("outer", {"inner": (1, 1)}))
        self.assertRegex(unspool("annotate", "outer", folder).stdout, r"75.00% +75.00% +\d+ +usp_emit\(test, hit\); +// direct")
        self.assertIn("did you mean outer?", unspool("annotate", "outre", folder, status=1).stderr)
        unspool("annotate", status=2)

        unspool("export", "-o", program.with_suffix(".ctf"), folder)
        program.unlink()
        bare = annotate("outer", program.with_suffix(".ctf"))
        self.assertEqual((bare["total"], bare["lines"], "why_no_code" in bare), (4, [], True))
