"""Where the files of a recording are found, which are refused, and what is made of them."""
import ctypes
import fcntl
import os
import re
import resource
import shutil
import socket
import struct
import subprocess
import time
import unittest
import urllib.request
from pathlib import Path

from binaries import apk, build_id, library, split_debug
from harness import compile_program, need, run, scratch, unspool, unspool_json
from mapped import BASE, Mapped, SearchTest, leaves, notices, put, stacks
from recordings import REGS, STACK, field

REMOTE = "/data/app/libx.so"
INLINED = [["inner", "middle", "hidden", "exported"]]


def record(binary, path=None, **options):
    """One sample, in calls that were inlined into `hidden`."""
    recording = Mapped()
    at = recording.load(binary, path, **options)
    recording.hit(at["hidden"], at["exported"] + 5)
    return recording.save()


class TestPlaces(SearchTest):
    def test_each_layout_of_a_symfs_folder(self):
        binary = library()
        recording, number = record(binary, REMOTE), build_id(binary)
        for place in REMOTE[1:], "libx.so", "any/other name", f".build-id/{number[:2]}/{number[2:]}":
            with self.subTest(place):
                folder = scratch()
                put(folder / place, binary.read_bytes())
                self.assertEqual(stacks(recording, "--symfs", self.symfs, "--symfs", folder), INLINED)

    def test_simpleperfs_list(self):
        binary = library()
        put(self.symfs / "build_id_list", f"0x{build_id(binary)}={os.path.relpath(binary, self.symfs)}\r\n")
        self.assertEqual(stacks(record(binary, REMOTE), "--symfs", self.symfs), INLINED)

    def test_perfs_cache(self):
        need("perf")
        binary = library()
        recording = record(binary)
        run("perf", "--buildid-dir", self.cache, "buildid-cache", "--add", binary)
        binary.unlink()
        self.assertEqual(stacks(recording), INLINED)

    def test_a_debug_file_alone(self):
        for linker in "bfd", "lld":
            binary = library(f"-fuse-ld={linker}", "-Wl,--build-id=md5")
            recording = record(binary, REMOTE)
            split_debug(binary, self.symfs / f"{linker}.debug")
            self.assertEqual(stacks(recording, "--symfs", self.symfs), INLINED)

    def test_a_library_in_an_apk(self):
        binary = library()
        archive = apk({"lib/x86_64/libx.so": binary.read_bytes()})
        inside = record(binary, "/data/base.apk", identify=False, within=archive.read_bytes().index(b"\x7fELF"))
        for recording in inside, record(binary, "/data/base.apk!/lib/x86_64/libx.so"):
            for folder in archive.parent, self.archived(recording, "--symfs", archive.parent):
                self.assertEqual(stacks(recording, "--symfs", folder), INLINED)

    def test_more_libraries_than_descriptors(self):
        binary, recording = library(), Mapped()
        at = recording.load(binary)["hidden"] - BASE
        for index in range(1, 301):
            recording.mmap(shutil.copy(binary, f"{binary}.{index}"), BASE + (index << 20), 1 << 16)
            recording.hit(BASE + (index << 20) + at)
        self.assertEqual(leaves(recording.save(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))),
                         ["inner"] * 300)


class TestDebuginfod(SearchTest):
    @classmethod
    def setUpClass(cls):
        """debuginfod listens on every interface, so this process gets a network that has only loopback."""
        new_network, new_user, set_flags, up = 0x40000000, 0x10000000, 0x8914, 1
        if ctypes.CDLL(None).unshare(new_network | (new_user if os.geteuid() else 0)) != 0:
            raise unittest.SkipTest("no network namespace can be made for debuginfod")
        with socket.socket() as control:
            fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))

    def serve(self, folder, number):
        need("debuginfod")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # Its first scan can lose a race with its first grooming, and by default the next is five minutes later.
        server = subprocess.Popen(["debuginfod", "-p", str(port), "-d", ":memory:", "-t", "1", "-g", "0", "-F", folder],
                                  stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for kind in "executable", "debuginfo":
            while True:
                self.assertIsNone(server.poll())
                try:
                    direct.open(f"http://127.0.0.1:{port}/buildid/{number}/{kind}").close()
                    break
                except OSError:
                    time.sleep(0.05)
        return f"http://127.0.0.1:{port}"

    def test_binary_and_debug_file(self):
        binary = library()
        recording = record(binary, REMOTE)
        split_debug(binary, binary.parent / "x.debug", link=False)
        url = self.serve(binary.parent, build_id(binary))
        self.assertEqual(leaves(recording), [None])
        self.assertEqual(stacks(recording, env={"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(scratch())}), INLINED)


class TestRefusals(SearchTest):
    def test_another_build_is_never_used(self):
        binary = library()
        recording, original = record(binary), put(self.symfs / "kept", binary.read_bytes())
        for flags in ["-Wl,--build-id=0x1234"], ["-Wl,--build-id=none"]:
            shutil.copy(library(*flags), binary)
            self.assertEqual(leaves(recording), [None])
            self.assertRegex(notices(recording), f"build id mismatch.*{binary}.*{build_id(original)}")
            self.assertEqual(stacks(recording, "--symfs", self.symfs), INLINED)

    def test_another_architecture(self):
        put(self.symfs / REMOTE[1:], library(compiler="aarch64-linux-gnu-gcc").read_bytes())
        self.assertIn("another architecture", notices(record(library(), REMOTE, identify=False), "--symfs", self.symfs))

    def test_only_regular_files_are_read(self):
        os.mkfifo(self.symfs / "fifo")
        self.assertIn("regular file", notices(record(library(), self.symfs / "fifo"), "--symfs", self.symfs))

    def test_a_missing_file_is_told_briefly(self):
        binary = library()
        told = notices(record(binary, REMOTE), "--symfs", self.symfs)
        self.assertRegex(told, f"no names for {REMOTE}.*{build_id(binary)}.*{self.symfs}{REMOTE}")
        self.assertLessEqual(len(re.search("looked at (.*)", told)[1].split(", ")), 4)

    def test_a_missed_address_is_not_a_lack_of_names(self):
        for flags, told in ([], False), (["-fvisibility=hidden", "-Wl,-e,exported"], True):
            binary, recording = library(*flags), Mapped()
            recording.hit(recording.load(binary)["hidden"])
            run("strip", binary)
            self.assertEqual("no names" in notices(recording.save()), told)


class TestLines(SearchTest):
    def test_inlined_rows(self):
        recording = record(library())
        rows = unspool_json("report", "--children", recording)["rows"]
        self.assertEqual({row["symbol"]: (row["self"], row.get("inlined", False)) for row in rows},
                         {"inner": (1, True), "middle": (0, True), "hidden": (0, False), "exported": (0, False)})
        self.assertEqual(stacks(recording, "--no-inline"), [["hidden", "exported"]])

    def test_sort_by_line(self):
        rows = unspool_json("report", "--children", "--sort", "srcline", record(library()))["rows"]
        self.assertEqual({os.path.basename(row["srcline"]) for row in rows}, {"x.c:2", "x.c:5", "x.c:10", "x.c:13"})


class TestLiveProcess(SearchTest):
    def test_stack_with_lines(self):
        source = put(self.symfs / "wait.c", """#include <unistd.h>
            static inline __attribute__((always_inline)) long wait_for_input(char *c) { return read(0, c, 1); }
            int main(void) { char c = 0; return write(1, &c, 1) + wait_for_input(&c); }""")
        with subprocess.Popen([compile_program(source, "-g")], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.read(1)
            while "(sleeping)" not in Path(f"/proc/{process.pid}/status").read_text():
                time.sleep(0.01)
            result = unspool("stack", "--lines", "--inline", process.pid, status=None)
        if "ptrace_scope" in result.stderr:
            self.skipTest("ptrace is refused here")
        self.assertRegex(result.stdout, rf"wait_for_input \(wait\) at {source}:2 \[inlined\]\n.* main \(wait\) at {source}:3\n")


class TestArchive(SearchTest):
    def test_serves_after_the_files_are_gone(self):
        need("dwz")
        for flags in [], ["-Wl,--build-id=none"]:
            binary = library(*flags)
            recording = record(binary)
            run("dwz", "-m", binary.parent / "common", binary, shutil.copy(binary, f"{binary}.twin"))
            split_debug(binary, binary.parent / "x.debug")
            folder = self.archived(recording)
            shutil.rmtree(binary.parent)
            self.assertEqual(stacks(recording, "--symfs", folder), INLINED)
            self.assertIn(f"left out {binary}", unspool("archive", "-o", self.symfs, recording).stderr)

    def test_two_builds_share_a_folder(self):
        recordings = []
        for binary in library(), library("-falign-functions=64"):
            recordings.append(record(binary, REMOTE))
            unspool("archive", "-o", self.symfs, "--symfs", binary.parent, recordings[-1])
        for recording in recordings:
            self.assertEqual(stacks(recording, "--symfs", self.symfs), INLINED)

    def test_stays_within_the_folder(self):
        binary = library()
        folder = self.archived(record(binary, f"/..{binary}"))
        self.assertEqual([*folder.parent.iterdir()], [folder])
        self.assertEqual(len([*folder.glob(".build-id/*/*")]), 1)

    def test_an_unwritable_folder(self):
        self.assertIn(__file__, unspool("archive", "-o", f"{__file__}/x", record(library()), status=1).stderr)


class TestForeignStacks(SearchTest):
    """A copy of an arm64 stack: `leaf` was called by `caller`, which keeps its return address in a frame of 32 bytes."""
    SOURCE = """.macro function name; .type \\name, %function; \\name: .cfi_startproc; .endm
        .macro done name; .cfi_endproc; .size \\name, . - \\name; .endm
        function leaf; ret; done leaf
        function caller; str x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset x30, -32; bl leaf; brk 0; done caller
        function root; .cfi_undefined x30; bl caller; brk 0; done root
    """

    def setUp(self):
        super().setUp()
        self.binary = library(compiler="aarch64-linux-gnu-gcc", source=self.SOURCE, suffix=".s")
        self.recording = recording = Mapped(arch="aarch64")
        recording.sample_type |= REGS | STACK
        recording.register_mask = 7 << 30  # The link register, sp and pc.
        at = recording.load(self.binary, REMOTE)
        copy = recording.pack("4QQQ56xQ", 2, at["caller"] + 8, 0x9000_0000, at["leaf"], 64, at["root"] + 4, 64)
        recording.add(9, recording.pack("QIIQQQ", at["leaf"], 1, 1, 1000, 1000, 0) + copy)

    def check(self, *flags):
        path = self.recording.save()
        self.assertEqual(stacks(path, *flags), [["leaf", "caller", "root"]])
        self.assertEqual(unspool_json("info", path, *flags)["stacks"]["complete"], 1)

    def test_from_symfs(self):
        self.assertEqual(unspool_json("info", self.recording.save())["stacks"]["truncated"], 1)
        self.check("--symfs", self.binary.parent)

    def test_from_an_embedded_file(self):
        data = self.binary.read_bytes()
        self.recording.features[130] = field(1, field(1, REMOTE) + field(2, len(data)))
        self.recording.features[131] = data
        self.check()
