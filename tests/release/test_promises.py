"""Programs that were written against a release keep working, and what was stored with one still opens."""
import json
import platform
import re
import unittest

from harness import BUILD, SANITIZE, need, run, scratch
from release import HEADERS, HERE, LIBRARIES, RELEASES, answer, constants, flags, write_abi


def narrowed(value, like):
    """`value` without the keys that `like` lacks, since a later release may add some."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: narrowed(value[key], like[key]) for key in value if key in like}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return list(map(narrowed, value, like))
    return value


class TestInterface(unittest.TestCase):
    def assert_kept(self, name, current):
        released = {line for release in RELEASES for line in (release / name).read_text().splitlines()}
        self.assertGreater(len(released), 50)
        self.assertEqual(released - set(current), set())

    def test_commands_and_flags(self):
        self.assert_kept("flags.txt", flags())

    def test_constants(self):
        self.assert_kept("constants.txt", constants())

    def test_the_libraries_export_what_the_headers_declare(self):
        declared = {name for header in HEADERS for name in re.findall(r"^USP_API [^(]*\b(\w+)\(", header.read_text(), re.M)}
        exported = []
        for name in LIBRARIES:
            symbols = run("nm", "--dynamic", "--defined-only", BUILD / f"lib{name}.so").stdout
            exported += re.findall(r" [^A] (\w+)", symbols)
            self.assertIn(f"[lib{name}.so.1]", run("readelf", "--dynamic", BUILD / f"lib{name}.so").stdout)
        self.assertCountEqual(exported, declared)


class TestAbi(unittest.TestCase):
    def test_nothing_is_removed_or_changed(self):
        if SANITIZE or platform.machine() != "x86_64":
            self.skipTest("the ABI's baseline is of a plain build for x86_64")
        need("abidw", "abidiff")
        self.assertTrue(RELEASES)
        for name in LIBRARIES:
            current = write_abi(name, scratch())
            self.assertIn("<function-decl", current.read_text(), "the build has no debug information")
            for release in RELEASES:
                result = run("abidiff", "--no-added-syms", "--suppressions", HERE / "opaque.abignore",
                             release / current.name, current, status=None)
                self.assertEqual(result.returncode, 0, result.stdout + result.stderr)


class TestStoredFiles(unittest.TestCase):
    def test_they_read_as_when_they_were_written(self):
        self.assertTrue(RELEASES)
        for release in RELEASES:
            for command, expected in json.loads((release / "files/expected.json").read_text()).items():
                with self.subTest(release=release.name, command=command):
                    self.assertEqual(narrowed(answer(release / "files", command), expected), expected)
