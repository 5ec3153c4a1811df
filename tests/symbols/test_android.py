"""Dex methods and ProGuard mappings."""
import random

from binaries import apk, dex
from harness import unspool
from mapped import BASE, Mapped, SearchTest, leaves, put

MARKS = [bytes.fromhex("44332211"), bytes.fromhex("88776655")]
MAPPING = """\ufeff# compiler: R8\r
com.example.Shop -> a.b:\r
    int stock -> count\r
    1:1:int com.example.Util.inlined():7:7 -> c\r
    1:1:int checkout():20 -> c\r
"""


class TestDex(SearchTest):
    @classmethod
    def setUpClass(cls):
        cls.dex = dex()

    def record(self, path, data):
        """A sample in each method, and one in the header."""
        recording = Mapped(arch="aarch64")
        recording.mmap(path, BASE, len(data))
        for offset in [*map(data.index, MARKS), 8]:
            recording.hit(BASE + offset)
        return recording.save()

    def test_each_container(self):
        for name, data in [("classes.dex", self.dex), ("base.vdex", b"vdex027\0" + bytes(52) + self.dex),
                           ("base.apk", apk({"classes.dex": self.dex}).read_bytes())]:
            with self.subTest(name):
                put(self.symfs / "data" / name, data)
                self.assertEqual(leaves(self.record(f"/data/{name}", data), "--symfs", self.symfs), ["a.b.c", "a.b.d", None])

    def test_unpacked_from_an_apk(self):
        folder = apk({}, {"classes.dex": self.dex}).parent
        self.assertEqual(leaves(self.record("/data/base.apk!/classes.dex", self.dex), "--symfs", folder)[0], "a.b.c")

    def test_proguard(self):
        recording = self.record(str(put(self.symfs / "classes.dex", self.dex)), self.dex)
        self.assertEqual(leaves(recording, "--proguard-mapping-file", put(self.symfs / "mapping.txt", MAPPING)),
                         ["com.example.Shop.checkout", "com.example.Shop.d", None])
        self.assertIn("not a ProGuard mapping",
                      unspool("report", recording, "--proguard-mapping-file", put(self.symfs / "x", "x"), status=1).stderr)

    def test_damage(self):
        path, chance = self.symfs / "classes.dex", random.Random(1)
        recording = self.record(str(path), self.dex)
        for _ in range(40):
            data = bytearray(self.dex)
            for _ in range(8):
                data[chance.randrange(len(data))] = chance.choice([0, 1, 0x80, 0xFF])
            path.write_bytes(data)
            self.assertEqual(len(leaves(recording)), 3)
