"""An archive opens nothing to users who could not read it before, and keeps kernels apart."""
import os
import stat

from binaries import library
from harness import scratch, unspool
from mapped import Mapped, SearchTest, leaves, put
from sweep import record_all

TEXT = 0xffffffff81000000


def kernel_recording(number):
    recording = Mapped()
    recording.map_kernel("[kernel.kallsyms]_text", TEXT, 0x1000, TEXT)
    recording.identify("[kernel.kallsyms]", number, kernel=True)
    recording.hit_kernel(TEXT + 0x110)
    return recording.save()


def kallsyms(name):
    return f"{TEXT:x} T _text\n{TEXT + 0x100:x} T {name}\n{TEXT + 0x200:x} T _etext\n"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


class TestArchive(SearchTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))

    def test_permissions(self):
        for file, folder, expected in (0o755, 0o755, 0o644), (0o700, 0o755, 0o600), (0o750, 0o755, 0o600), (0o755, 0o700, 0o600):
            with self.subTest(file=oct(file), folder=oct(folder)):
                binary = library()
                binary.chmod(file)
                binary.parent.chmod(folder)
                self.assertEqual(mode_of(self.archived(record_all(binary)) / binary.relative_to("/")), expected)

    def test_earlier_copy_becomes_private(self):
        binary = library()
        copy = put(self.symfs / binary.relative_to("/"), binary.read_bytes())
        unspool("archive", "-o", self.symfs, record_all(binary))
        self.assertEqual(mode_of(copy), 0o600)

    def test_two_kernels(self):
        recordings = {"one": kernel_recording("11" * 20), "two": kernel_recording("22" * 20)}
        for name, recording in recordings.items():
            unspool("archive", "-o", self.symfs, recording, "--kallsyms", put(scratch() / "k", kallsyms(name)))
        self.assertEqual({mode_of(path) for path in self.symfs.rglob("*kallsyms")}, {0o600})
        self.assertEqual(sorted(leaves(*recordings.values(), "--symfs", self.symfs)), ["one", "two"])
        self.assertEqual(leaves(kernel_recording("33" * 20), "--symfs", self.symfs), [None])
