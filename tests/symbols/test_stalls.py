"""A debuginfod server that takes a request and never answers."""
import socket

from binaries import library
from harness import scratch, unspool
from mapped import BASE, Mapped, SearchTest, put


class TestStalledServer(SearchTest):
    def setUp(self):
        super().setUp()
        self.server = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(self.server.close)
        self.server.setblocking(False)
        self.downloads, recording = scratch(), Mapped()
        for index in range(4):
            start = BASE + index * 0x100000
            recording.mmap(f"/gone/lib{index}.so", start, 4096)
            recording.identify(f"/gone/lib{index}.so", f"a{index}" * 20)
            recording.hit(start)
        binary = library(f"-Wl,--build-id=0x{'cd' * 20}")
        recording.hit(recording.load(binary, "/gone/cached.so", BASE + 0x800000)["exported"])
        put(self.downloads / ("cd" * 20) / "executable", binary.read_bytes())
        self.recording = recording.save()

    def report(self, *flags):
        return unspool("report", self.recording, *flags,
                       env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server.getsockname()[1]}",
                            "DEBUGINFOD_TIMEOUT": "2", "DEBUGINFOD_CACHE_PATH": str(self.downloads)})

    def requests(self):
        try:
            with self.server.accept()[0] as connection:
                return {connection.recv(100).split(b"\r")[0]} - {b""} | self.requests()
        except BlockingIOError:
            return set()

    def test_is_asked_once(self):
        result = self.report()
        self.assertEqual(len(self.requests()), 1)
        self.assertIn("waiting for the servers", result.stderr)
        self.assertIn("not waited for again", result.stderr)
        self.assertIn("exported", result.stdout)
        self.assertEqual([path for path in self.downloads.glob("a*/*") if path.name in ("executable", "debuginfo")], [])

    def test_is_not_asked_if_told_so(self):
        self.report("--no-debuginfod")
        self.assertEqual(self.requests(), set())
