"""Writes small CTF 1.8 traces, for tests that need events at known times."""
import json
import struct

from harness import scratch, unspool

EPOCH = 1_700_000_000
METADATA = """/* CTF 1.8 */
typealias integer { size = 8; } := u8;
typealias integer { size = 32; } := u32;
typealias integer { size = 64; } := u64;
typealias integer { size = 64; signed = true; } := i64;
typealias floating_point { exp_dig = 8; mant_dig = 24; } := f32;
enum status : u32 { OK = 200, CLIENT_ERROR = 400 ... 499, NOT_FOUND = 404, SERVER_ERROR = 500 ... 599 };
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
env { hostname = "%(host)s"; };
clock { name = %(clock)s; offset_s = %(offset)d; absolute = %(absolute)s; };
typealias integer { size = 64; map = clock.%(clock)s.value; } := stamp;
stream {
    packet.context := struct { stamp timestamp_begin; u64 content_size; u64 packet_size; u32 cpu_id; };
    event.header := struct { u8 id; stamp timestamp; };
    event.context := struct { u32 _vpid; u32 _vtid; string _procname; };
};
event { name = "app:request_begin"; id = 0; fields := struct { u64 id; string path; }; };
event { name = "app:request_end"; id = 1; fields := struct { u64 id; enum status status; }; };
event { name = "app:work"; id = 2; fields := struct { i64 n; }; };
event { name = "app:shape"; id = 3; fields := struct { struct { u8 x; f32 y; } at; u8 count; u32 list[count]; }; };
"""


def begin(time, tid, request, path=b"/"):
    return time, tid, 0, struct.pack("<Q", request) + path + b"\0"


def end(time, tid, request, status=200):
    return time, tid, 1, struct.pack("<QI", request, status)


def work(time, tid, n):
    return time, tid, 2, struct.pack("<q", n)


def shape(time, tid, x, y, items):
    return time, tid, 3, struct.pack(f"<BfB{len(items)}I", x, y, len(items), *items)


def packet(events, cpu):
    """Thread 12 is of process 10, and is named t12."""
    body = b"".join(struct.pack("<BQII", kind, time, tid // 10 * 10, tid) + b"t%d\0" % tid + payload
                    for time, tid, kind, payload in events)
    bits = (32 + len(body)) * 8
    return struct.pack("<IQQQI", 0xC1FC1FC1, events[0][0], bits, bits, cpu) + body


def write_trace(*streams, per_packet=1000, clock="monotonic", offset=EPOCH, absolute=True, host="box", folder=None):
    """Each stream is a list of events, and is on a CPU of its own."""
    folder = folder or scratch()
    folder.mkdir(exist_ok=True)
    (folder / "metadata").write_text(METADATA % {"clock": clock, "offset": offset, "host": host,
                                                 "absolute": str(absolute).lower()})
    for cpu, events in enumerate(streams):
        (folder / f"stream{cpu}").write_bytes(b"".join(packet(events[i:i + per_packet], cpu)
                                                       for i in range(0, len(events), per_packet)))
    return folder


def write_raw(declarations, data):
    """A trace of one event class, whose stream has no packets."""
    folder = scratch()
    (folder / "metadata").write_text("/* CTF 1.8 */ trace { byte_order = le; };\n"
                                     f"typealias integer {{ size = 8; }} := u8;\n{declarations}")
    (folder / "stream").write_bytes(data)
    return folder


def read_events(*arguments, **options):
    return [json.loads(line) for line in unspool("print", "--format", "jsonl", *arguments, **options).stdout.splitlines()]


def numbers(*arguments):
    """The `n` of each app:work event that is printed."""
    return [event["fields"]["n"] for event in read_events(*arguments) if event["name"] == "app:work"]
