"""The compiled rules of whole libraries, against readelf's reading of the same tables."""
import re
import unittest
from pathlib import Path

from harness import need, run
from toolchains import PROGRAMS, build_tool

INTERPRETED = "needs the full register set"
LOWEST_SLOT = -32768


def rows(path):
    """(first address, last address, head line of its CIE, {column: text}) of each row of each FDE."""
    text = run("readelf", "--debug-dump=frames-interp", "--debug-dump=no-follow-links", path).stdout
    cies = {}
    for entry in re.sub(r" \(\w+\)", "", text).split("\n\n"):
        head, *lines = entry.strip().splitlines() or [""]
        table = [dict(zip(lines[0].split(), line.split())) for line in lines[1:]]
        if " CIE" in head:
            cies[head.split()[0]] = (head, table)
        elif found := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", head):
            cie, initial = cies[found[1]]
            starts = [int(row["LOC"], 16) for row in table] or [int(found[2], 16)]
            for row, start, end in zip(table or initial, starts, starts[1:] + [int(found[3], 16)]):
                if start < end:
                    yield start, end - 1, cie, row


def expected_rule(cie, row, sp, fp, ra_column):
    """A regular expression for the rule's text."""
    cfa, saved_fp, ra = row["CFA"], row.get(fp, "u"), row.get("ra", "u")
    base = re.fullmatch(rf"({sp}|{fp})\+(\d+)", cfa)
    if re.search(r'"\w*S', cie):
        return "signal frame"
    if not cie.endswith(f"ra={ra_column}"):
        return INTERPRETED
    if ra == "u" and sp != "sp":  # x86 has no link register.
        return "root"
    if cfa == "exp":
        return rf".*PLT entry|cfa=\[fp-.*|{INTERPRETED}"
    if not base or any(not re.fullmatch(r"u|s|c-\d+", slot) for slot in (saved_fp, ra)):
        return INTERPRETED
    if any(slot[0] == "c" and int(slot[1:]) < LOWEST_SLOT for slot in (saved_fp, ra)):
        return INTERPRETED
    rule = f"cfa={'sp' if base[1] == sp else 'fp'}+{base[2]}"
    rule += f" fp=[cfa{saved_fp[1:]}]" if saved_fp[0] == "c" else ""
    if ra[0] == "c":
        return re.escape(f"{rule} ra=[cfa{ra[1:]}]")
    return re.escape(f"{rule} ra=lr") + "|root"  # readelf prints u both for unchanged and for undefined.


class TestAgainstReadelf(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need("readelf")
        cls.tool = build_tool(PROGRAMS / "print_rules.c")

    def check(self, path, sp, fp, ra_column):
        if not Path(path).exists():
            self.skipTest(f"{path} is not installed")
        table = list(rows(path))
        addresses = "".join(f"{first:x} {last:x}\n" for first, last, _, _ in table)
        ours = run(self.tool, path, input=addresses).stdout.splitlines()
        self.assertGreater(len(table), 5000)
        self.assertEqual(len(ours), 2 * len(table))
        differences = []
        for (first, _, cie, row), *rules in zip(table, ours[::2], ours[1::2]):
            pattern = expected_rule(cie, row, sp, fp, ra_column)
            if not all(re.fullmatch(pattern, rule) for rule in rules):
                differences.append((hex(first), row, rules))
        self.assertEqual(differences[:3], [])
        self.assertLess(ours.count("root"), 50)

    def test_libc(self):
        self.check("/lib/x86_64-linux-gnu/libc.so.6", "rsp", "rbp", 16)

    def test_libstdcxx(self):
        self.check("/usr/lib/x86_64-linux-gnu/libstdc++.so.6", "rsp", "rbp", 16)

    def test_x86_libc(self):
        self.check("/usr/i686-linux-gnu/lib/libc.so.6", "esp", "ebp", 8)

    def test_arm64_libc(self):
        self.check("/usr/aarch64-linux-gnu/lib/libc.so.6", "sp", "x29", 30)

    def test_riscv64_libc(self):
        self.check("/usr/riscv64-linux-gnu/lib/libc.so.6", "sp", "s0", 1)
