"""Reading CTF, against babeltrace2.

The large trace is recorded here by LTTng-UST, under a session daemon of its own: 5 million events from two threads, each
with an integer, an enumeration and a string, and the vpid, vtid and procname contexts. The kernel trace is the largest of the
corpus that babeltrace2 can read.
Times are wall time with the files in the page cache and the output discarded; ours is the best of several runs.
The texts are compared by their SHA-256. Memory is the peak resident size, which counts mapped pages as well as the heap.
"""
import hashlib
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from measure import Command, Context, Row, Unavailable, best_of, faster, output

EVENTS = 5_000_000
NOBODY = 65534


@contextmanager
def lttng_session(scratch: Path, trace: Path, *channel: str) -> Iterator[dict[str, Any]]:
    """Records bench:* under a session daemon of its own. Yields the options that a traced program must be run with."""
    # LTTng ignores LTTNG_HOME for root, whose daemon serves the whole machine, so root records as nobody.
    own: dict[str, Any] = {"env": {**os.environ, "LTTNG_HOME": str(scratch), "LTTNG_UST_ALLOW_BLOCKING": "1"}}
    if os.geteuid() == 0:
        os.chown(scratch, NOBODY, NOBODY)
        own.update(user=NOBODY, group=NOBODY, extra_groups=[])
    daemon = subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"], **own)
    try:
        deadline = time.monotonic() + 20
        while not (scratch / ".lttng/client-lttng-sessiond").exists():
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise Unavailable("lttng-sessiond did not start")
            time.sleep(0.1)
        time.sleep(0.5)  # It listens a moment after it makes its socket.
        for words in (["create", "bench", f"--output={trace}"],
                      ["enable-channel", "-u", "--blocking-timeout=inf", *channel, "events"],
                      ["add-context", "-u", "-t", "vpid", "-t", "vtid", "-t", "procname"],
                      ["enable-event", "-u", "-c", "events", "bench:*"], ["start"]):
            output(["lttng", "--no-sessiond", *words], **own)
        yield own
        output(["lttng", "--no-sessiond", "destroy"], **own)
    finally:
        daemon.terminate()
        daemon.wait()


def record(scratch: Path) -> Path:
    here, program, trace = Path(__file__).parent, scratch / "trace_events", scratch / "ust"
    output(["cc", "-O2", "-pthread", "-DLTTNG", "-I", here, here / "trace_events.c", "-llttng-ust", "-ldl", "-o", program])
    with lttng_session(scratch, trace) as own:
        output([program, EVENTS, 2, 0], **own)
    return trace


def digest(command: Command) -> str:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        return hashlib.file_digest(process.stdout, "sha256").hexdigest()


def compare(context: Context, name: str, trace: Path, peer_runs: int) -> Iterator[Row]:
    info, full, tail = best_of(5, [context.unspool, "info", trace], [context.unspool, "print", trace],
                               [context.unspool, "print", "--time", "99%,", trace])
    decode, text = best_of(peer_runs, ["babeltrace2", "-o", "dummy", trace], ["babeltrace2", trace])
    yield faster(f"`info`, {name}", info.seconds, decode.seconds, 15)
    yield faster(f"`print`, {name}", full.seconds, text.seconds, 10)
    same = digest([context.unspool, "print", trace]) == digest(["babeltrace2", trace])
    yield Row(f"Text of `print`, {name}", "", "", "same" if same else "differs", "same", same)
    share = 100 * tail.seconds / full.seconds
    yield Row(f"`print --time 99%,`, {name}", f"{tail.seconds:.3g} s", "", f"{share:.1f}% of all", "5%", share < 5)
    yield Row(f"Memory of `print`, {name}", f"{full.peak_mb:.0f} MB", f"{text.peak_mb:.0f} MB", "", "64 MB",
              full.peak_mb < 64)


def largest_kernel_trace(context: Context) -> Path:
    folder = context.shared("corpus/ctf")
    for case in sorted(json.loads((folder / "expected.json").read_text()), key=lambda case: -case.get("events", 0)):
        trace = folder / case["dir"]
        if "sched_switch" in case.get("by_name", {}):
            if subprocess.run(["babeltrace2", "-o", "dummy", trace], capture_output=True).returncode == 0:
                return trace
    raise Unavailable("babeltrace2 reads none of the kernel traces")


def run(context: Context) -> Iterator[Row]:
    for program in ("babeltrace2", "lttng-sessiond"):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    yield from compare(context, "5 million LTTng-UST events", record(context.scratch), 1)
    yield from compare(context, "kernel trace", largest_kernel_trace(context), 3)
