"""The modules of the tracer's stacks are the builds that ran, also without a build id."""
import shutil
import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tracer"))

from harness import SANITIZE, compile_program, scratch
from mapped import leaves
from tracing import INCLUDE, SHARED, trace

PROGRAMS = Path(__file__).parent / "programs"
LINK = (*SHARED, *[f"-fsanitize={SANITIZE}"] * bool(SANITIZE))


def traced(name, *flags):
    return compile_program(PROGRAMS / "traced.c", f"-DHOT={name}", "-Wl,--build-id=none", INCLUDE, *LINK, *flags)


class TestTraced(unittest.TestCase):
    def test_rebuilt_program(self):
        program = shutil.copy(traced("first"), scratch() / "prog")
        folder, _ = trace(program, stacks="demo:*")
        self.assertEqual(leaves(folder), ["first"])
        shutil.copy(traced("other"), program)
        self.assertEqual(leaves(folder), [None])

    def test_library_in_the_place_of_another(self):
        host = compile_program(PROGRAMS / "plugins.c", "-Wl,--no-as-needed", *LINK)
        folder, _ = trace(host, "file", traced("first", "-shared", "-fPIC"), traced("the_second", "-shared", "-fPIC"),
                          stacks="demo:*")
        self.assertEqual(leaves(folder), ["first", "the_second"])
