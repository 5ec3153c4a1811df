"""Recordings that gzip, zstd or xz compressed whole."""
import random
import unittest

from harness import need, run, scratch, unspool, unspool_json
from recordings import folded, program

TOOLS = ("gzip", "zstd", "xz")
SAMPLES = 20_000  # Enough for several blocks of each tool, and of the reader.


def pack(tool, data, *flags):
    need(tool)
    return run(tool, "-c", *flags, input=data, text=False).stdout


class TestCompressed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        chance = random.Random(1)
        cls.recording = program({"main;work": [chance.getrandbits(48) for _ in range(SAMPLES)]})
        cls.path = scratch() / "packed"

    def check_whole(self, data):
        self.path.write_bytes(data)
        self.assertEqual(folded("--strict", "--weight", "samples", self.path), {"demo;main;work": SAMPLES})

    def test_either_mode_in_a_file_and_on_a_pipe(self):
        for tool in TOOLS:
            for plain in self.recording.file_bytes(), self.recording.pipe_bytes():
                with self.subTest(tool=tool):
                    packed = pack(tool, plain, "-1")
                    self.check_whole(packed)
                    piped = unspool("export", "--format", "folded", "--weight", "samples", "-", input=packed, text=False)
                    self.assertEqual(piped.stdout, b"demo;main;work %d\n" % SAMPLES)

    def test_streams_in_a_row_and_padding(self):
        plain = self.recording.file_bytes()
        for tool in TOOLS:
            with self.subTest(tool=tool):
                self.check_whole(b"".join(pack(tool, part, "-1") for part in (plain[:5], b"", plain[5:])) + bytes(512))

    def test_parallel_tools(self):
        self.check_whole(pack("pzstd", self.recording.file_bytes()))
        self.check_whole(pack("xz", self.recording.file_bytes(), "-1", "-T2", "--block-size=100000"))

    def test_a_cut_gives_what_came_before_it(self):
        for tool in TOOLS:
            with self.subTest(tool=tool):
                packed = pack(tool, self.recording.pipe_bytes(), "-1")
                self.path.write_bytes(packed[:len(packed) * 3 // 4])
                self.assertIn(unspool_json("info", self.path)["events"], range(SAMPLES // 2, SAMPLES))
                self.assertIn(f"its {tool} stream ends early", unspool("info", "--strict", self.path, status=1).stderr)

    def test_stray_bytes_after_the_stream(self):
        for tool in TOOLS:
            with self.subTest(tool=tool):
                self.path.write_bytes(pack(tool, self.recording.file_bytes(), "-1") + b"Connection to the host closed.\n")
                self.assertEqual(unspool_json("info", self.path)["events"], SAMPLES)
                self.assertIn(f"what follows its {tool} stream", unspool("info", self.path).stderr)

    def test_damage_is_an_error(self):
        for tool in TOOLS:
            with self.subTest(tool=tool):
                packed = bytearray(pack(tool, self.recording.file_bytes(), "-1"))
                packed[len(packed) // 2] ^= 0x55
                self.path.write_bytes(packed)
                self.assertIn(f"bad {tool} data", unspool("info", self.path, status=1).stderr)

    def test_other_contents_are_refused(self):
        for tool in TOOLS:
            self.path.write_bytes(pack(tool, bytes(1000)))
            self.assertIn("not a recording", unspool("info", self.path, status=1).stderr)

    def test_a_window_past_the_limit(self):
        self.path.write_bytes(pack("zstd", self.recording.file_bytes(), "--long=28"))
        self.assertIn("limit of 128 MiB", unspool("info", self.path, status=1).stderr)
