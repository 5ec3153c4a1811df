"""Seeds for the targets that read recordings, traces and filters."""
import os

import specimens

FILTERS = [  # --where, --time, --during, --span-key, --event, --comm, --pid, --tid, --cpu
    'status == CLIENT_ERROR && (path == "/a*" || !(id < 0x10))\n\napp:request\nid',
    "at.y >= 1.5 || list[1] != fields.count || context.vtid == 0b1\n10%,90%",
    "n <= -1 || name == 'app:[w]?rk' || time > 5 && cpu\n+0.000000005,1700000000.5\napp:*_begin..app:work",
    "choices[1].B != x || choices[0].list[0] || context.kind > A || rows[1][0]",
    "\n,50%\n\n\napp:*,x\nt1?\n10,20-30\n11\n0-1",
]


def write_traces(folder, *names):
    for name, files in specimens.traces().items():
        if name in names:
            parts = [files.pop("metadata"), files.pop("index/a.idx", b""), *files.values()]
            (folder / name).write_bytes(b"\n--NEXT--\n".join(parts))


def seed_perfdata(folder):
    specimens.write_files(specimens.recordings(), folder)


def seed_tracepoint(folder):
    for index, print_format in enumerate(specimens.WORDINGS):
        (folder / f"format{index}").write_bytes(f"{specimens.FIELDS}{print_format}\n\0".encode() + specimens.PAYLOAD)


def seed_tsdl(folder):
    write_traces(folder, "lttng", "packetized", "requests", "stacks")


def seed_ctf2(folder):
    write_traces(folder, "ctf2")


def seed_ctf_stream(folder):
    write_traces(folder, "lttng", "requests", "stacks", "ctf2")


def seed_filter(folder):
    trace = specimens.requests()
    specimens.write_files(specimens.traces()["lttng"], trace / "kernel")
    os.environ["FUZZ_FILTER_TRACE"] = str(trace)
    for index, lines in enumerate(FILTERS):
        (folder / f"filter{index}").write_text(lines)
