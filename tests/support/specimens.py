"""Small inputs that between them use every part of the formats that are read."""
import gzip
import json
import struct

from ctf_writer import begin, end, shape, work, write_trace
from harness import run, scratch, unspool
from recordings import (ADDR, BRANCHES, CPU, ID, IDENTIFIER, KERNEL, RAW, READ, REGS, STACK, STREAM_ID, USER, USUAL,
                        Recording, field, padded, program)

STACKS = {"main;parse": [3, 4], "main;eval;_ZN4calc3addEii": [5]}

FIELDS = """name: sample
ID: 7
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:char comm[8];\toffset:8;\tsize:8;\tsigned:0;
\tfield:long state;\toffset:16;\tsize:8;\tsigned:1;
\tfield:const void * site;\toffset:24;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] name;\toffset:32;\tsize:4;\tsigned:0;
\tfield:__rel_loc u32[] list;\toffset:36;\tsize:4;\tsigned:0;
\tfield:__u8 address[4];\toffset:40;\tsize:4;\tsigned:0;
\tfield:unsigned int kind;\toffset:44;\tsize:4;\tsigned:0;
\tfield:char rest[];\toffset:48;\tsize:0;\tsigned:0;

print fmt: """
PAYLOAD = struct.pack("<HHi8sqQHHHH4BI4sI", 7, 0, 1, b"demo", 5, 2**64 - 4096, 48, 4, 12, 4, 10, 0, 0, 1, 1, b"eth", 9)
# Each print format, and what it makes of PAYLOAD.
WORDINGS = {
    '"comm=%s name=%-4s state=%ld", REC->comm, __get_str(name), REC->state': "comm=demo name=eth  state=5",
    '"%s%s", (REC->state & ((1 << 3) - 1)) ? __print_flags(REC->state & 0x0f, "|", { 0x1, "S" }, { (1 << 2), "T" }) : "R", '
    'REC->state & 0x100 ? "+" : ""': "S|T",
    '"kind=%s", __print_symbolic(REC->kind, { 0, "HI" }, { 1, "TIMER" }, { -1, ((void *)0) })': "kind=TIMER",
    '"%pI4 %u,%llu %d", REC->address, ((unsigned int) ((REC->kind) >> 20)), (unsigned long long)REC->state / 2, '
    "REC->kind == 1 ? 3 : 4": "10.0.0.1 0,2 3",
    '"at %ps \\"%02x\\" " "%d%%", (void *)REC->site, REC->address[3], !REC->kind': 'at 0xfffffffffffff000 "01" 0%',
}


def tracing_data(text):
    headers = b"".join(name + b"\0" + bytes(8) for name in (b"header_page", b"header_event"))
    return (b"\x17\x08Dtracing0.6\0\0\x08" + struct.pack("<I", 4096) + headers + struct.pack("<II", 0, 1) + b"test\0" +
            struct.pack("<IQ", 1, len(text)) + text.encode() + bytes(16))


def tracepoint(text):
    """A recording of one event with this format and PAYLOAD."""
    recording = Recording()
    recording.event, recording.sample_type = (2, 7), USUAL | RAW
    recording.features[1] = tracing_data(text + "\n")
    recording.sample([0x1000], 5, tail=struct.pack("<I", len(PAYLOAD) + 4) + PAYLOAD + bytes(4))
    return recording


def perf(big_endian=False):
    recording = program(STACKS, big_endian=big_endian)
    pack, text, trailer = recording.pack, recording.text, recording.pack("IIQ", 1, 1, 2 * 10**9)
    build_id = pack("i", -1) + bytes(range(20)) + b"\x14\0\0\0" + padded("/opt/lib.so")
    recording.features |= {
        2: pack("IHH", 0, 0x8002, 8 + len(build_id)) + build_id, 11: pack("I", 2) + text("perf") + text("record"),
        12: pack("II", 1, 128) + recording.attr() + pack("I", 1) + text("cpu-clock") + pack("Q", 1),
        21: pack("QQ", 10**9, 3 * 10**9), 29: pack("IIQQ", 1, 1, 10**18, 10**9)}
    recording.mmap("[kernel.kallsyms]_text", 2**64 - 2**31, 2**24, 2**64 - 2**31, pid=2**32 - 1)
    recording.add(10, pack("IIQQQB3x20sII", 1, 1, 0x20000, 0x1000, 0, 20, bytes(range(20)), 5, 2) +
                  padded("/opt/lib.so") + trailer, misc=0x4002)
    recording.add(68, b"")
    for kind in (7, 4):  # FORK, EXIT
        recording.add(kind, pack("IIIIQ", 2, 1, 2, 1, 2 * 10**9) + trailer)
    recording.add(2, pack("QQ", 1, 3) + trailer)
    recording.add(13, pack("Q", 1) + trailer)
    recording.add(9, pack("QIIQQQ4Q", 2**64 - 2**31, 2, 2, 3 * 10**9, 1, 4, KERNEL, 2**64 - 2**31, USER, 0x20010), misc=1)
    return recording


def every_field():
    recording = Recording()
    recording.sample_type = USUAL | IDENTIFIER | ADDR | ID | STREAM_ID | CPU | READ | RAW | BRANCHES | REGS | STACK
    recording.register_mask, recording.read_format = 0xFF0FFF, 0xF
    registers = [0] * 6 + [0x7010, 0x7000, 0x1000] + [0] * 11
    stack = [0, 0, 0x7020, 0x1010, 0, 0x1020]
    recording.add(64, recording.attr() + struct.pack("<Q", 2))  # A second event.
    for time in (1, 2):
        recording.add(9, struct.pack("<QQIIQQQQIIQ5QQII4Q21Q8Q", 1, 0x1000, 1, 1, time, 0, 1, 1, 0, 0, 9, 1, 0, 0, time, 1, 0, 4, 0,
                                     1, 0, 0, 0, 2, *registers, 48, *stack, 48))
    return recording


def simpleperf():
    recording = program(STACKS, arch="aarch64")
    del recording.features[3]
    modules = [b"/opt/a.so\0" + struct.pack("<IQIQI", 2, 0, 1, 0, 16) + b"f\0" + bytes(8),
               b"/opt/a.apk!/classes.dex\0" + struct.pack("<IQIQI", 3, 0, 1, 0, 16) + b"a.B.c\0" + struct.pack("<IQ", 1, 0),
               b"/a.ko\0" + struct.pack("<IQI", 1, 0, 0), b"perf-1.map\0" + struct.pack("<IQIQI", 4, 0, 1, 0x50000, 16) + b"j\0"]
    recording.mmap("/opt/a.so", 0x30000, 16)
    recording.features |= {
        128: b"".join(struct.pack("<I", len(module)) + module for module in modules),
        129: b"event_type_info\0cpu-clock,1,0\0trace_offcpu\0true\0arm64_pac_mask\0000xff00000000000000\0",
        130: field(1, field(1, "/opt/a.so") + field(2, 4)), 131: b"\x7fELF", 134: recording.records.pop()}
    recording.mmap("/opt/a.apk!/classes.dex", 0x40000, 16)
    recording.add(32769, struct.pack("<I", 24) + b"ffffffff80000000 T start", misc=0)
    recording.add(32774, struct.pack("<QQQ", 1, 0, 5), misc=0)
    recording.add(14, struct.pack("<IIQ", 1, 1, 2 * 10**9), misc=0x2000)
    recording.add(32776, struct.pack("<8Q33Q4Q", 3 * 10**9, 0, 1, 0, 0, 0, 2, 2**33 - 1, *[0x30000] * 33, 16, 0, 0, 16), misc=0)
    recording.sample([0x30001, 0x40001, 0x50001], 3 * 10**9)
    whole = recording.records.pop()
    for kind, piece in (32772, whole[:20]), (32772, whole[20:]), (32773, b""):
        recording.add(kind, piece, misc=0)
    return recording


def hiperf():
    recording = program(STACKS)
    text = lambda words: struct.pack("<I", len(words) + 1) + words + b"\0"
    recording.features = {
        6: text(b"arm64"), 11: text(b"hiperf record"), 195: struct.pack("<Q", 1),
        192: struct.pack("<I", 1) + text(b"/opt/demo") + struct.pack("<IQQ", 3, 0, 0) + text(b"0102") +
        struct.pack("<IQI", 1, 0, 0) + text(b"main"),
        197: struct.pack("<IIIIIQIQ", 1, 1, 64, 2, 1, 2 << 40 | 0x10010, 2, 0x10110)}
    recording.add(9, struct.pack("<QIIQQQQ", 0x10010, 1, 1, 2 * 10**9, 1, 0, 2 << 23 | 1))
    return recording


def compressed(recording):
    packed = run("zstd", "-c", input=b"".join(recording.records), text=False).stdout
    recording.records = []
    recording.add(81, packed[:40])
    recording.add(83, struct.pack("<Q", len(packed) - 40) + packed[40:] + bytes(3))
    return recording


def recordings():
    """{name: bytes}"""
    traced = tracepoint(FIELDS + list(WORDINGS)[2])
    return {"perf": perf().file_bytes(), "big-endian": perf(big_endian=True).file_bytes(), "pipe": perf().pipe_bytes(),
            "every-field": every_field().pipe_bytes(), "simpleperf": simpleperf().file_bytes(),
            "hiperf": hiperf().file_bytes(), "gzip": gzip.compress(hiperf().file_bytes(), mtime=0),
            "zstd": compressed(perf()).file_bytes(), "tracepoint": traced.file_bytes(), "tracepoint-pipe": traced.pipe_bytes()}


LTTNG = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 16; byte_order = network; base = hex; } := unsigned short;
typealias integer { size = 32; signed = 1; } := int;
typealias integer { size = 64; } := u64;
trace { major = 1; minor = 8; uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f"; byte_order = le;
    packet.header := struct { integer { size = 32; } magic; u8 uuid[16]; u8 stream_id; u8 stream_instance_id; }; };
env { hostname = "b\\x6fx\\n"; domain = "kernel"; tracer_name = "lttng-modules"; rows = 2; };
clock { name = "monotonic"; freq = 1000000; offset_s = -1; offset = 0x10UL; absolute = TRUE; };
typealias integer { size = 27; map = clock.monotonic.value; } := short_time;
typealias integer { size = 64; map = clock.monotonic.value; } := long_time;
struct header { enum : integer { size = 5; } { compact = 0 ... 30, extended } id;
    variant <id> { struct { short_time timestamp; } compact; struct { u8 id; long_time timestamp; } extended; } v; } align(8);
stream { id = 0; event.header := struct header; event.context := struct { u8 _n; };
    packet.context := struct { long_time timestamp_begin, timestamp_end; u64 content_size, packet_size;
        u8 packet_seq_num, events_discarded, cpu_id; }; };
callsite { name = "x"; line = 1; }; // Skipped.
enum kind : u8 { A, "B" = 1, C = 2 ... 9, A = 010, };
variant choice { u8 A; string { encoding = ASCII; } B; struct { u8 n; u8 list[n]; } C; };
event { name = sched_switch; id = 0; stream_id = 0; model.emf.uri = "a switch";
    fields := struct { integer { size = 8; encoding = UTF8; } _prev_comm[2], _next_comm[2]; int _prev_tid, _next_tid; }; };
event { name = "app:nested"; id = 1; context := struct { enum kind kind; };
    fields := struct { typedef unsigned short row[stream.event.context._n]; row rows[env.rows];
        variant choice <event.context.kind> choices[2]; }; };
event { name = "app:bits"; id = 2; fields := struct { integer { size = 3; signed = true; } a; integer { size = 61; base = 2; } b;
    floating_point { exp_dig = 11; mant_dig = 53; } c; integer { size = 128; } d; enum { X = -1 } e; }; };
"""


def packets(events):
    """Two packets of these events, for LTTNG and CTF2, and their index."""
    size = 57 + len(events) + 3
    stream = b"".join(struct.pack("<I16sBB4Q3B", 0xC1FC1FC1, bytes(range(16)), 0, 0, 100 * n, 100 * n + 99, 8 * size - 24, 8 * size,
                                  2 * n, n, 0) + events + bytes(3) for n in range(2))
    index = b"".join(struct.pack(">7Q", n * size, 8 * size, 8 * size - 24, 100 * n, 100 * n + 99, n, 0) for n in range(2))
    return {"a": stream, "index/a.idx": struct.pack(">4I", 0xC1F1DCC1, 1, 0, 56) + index}


def integer(length, *roles, kind="unsigned-integer", **more):
    return {"type": f"fixed-length-{kind}", "length": length, "byte-order": "little-endian", **more,
            **({"roles": roles} if roles else {})}


def structure(**members):
    return {"type": "structure", "member-classes": [{"name": name, "field-class": value} for name, value in members.items()]}


def json_sequence(*fragments):
    return "".join(f"\x1e{json.dumps(fragment)}\n" for fragment in fragments)


BY_N = {"origin": "event-record-common-context", "path": ["n"]}
CTF2 = json_sequence(
    {"type": "preamble", "version": 2, "uuid": list(range(16))},
    {"type": "field-class-alias", "name": "u8", "field-class": integer(8, alignment=8)},
    {"type": "trace-class", "uid": "x", "environment": {"hostname": "box", "rows": 2}, "packet-header-field-class": structure(
        magic=integer(32, "packet-magic-number"), uuid={"type": "static-length-blob", "length": 16, "roles": ["metadata-stream-uuid"]},
        kind=integer(8, "data-stream-class-id"), stream=integer(8, "data-stream-id"))},
    {"type": "clock-class", "id": "c", "frequency": 1000, "origin": "unix-epoch", "offset-from-origin": {"seconds": -1, "cycles": 1}},
    {"type": "data-stream-class", "default-clock-class-id": "c", "event-record-common-context-field-class": structure(n="u8"),
     "packet-context-field-class": structure(
         begin=integer(64, "default-clock-timestamp"), end=integer(64, "packet-end-default-clock-timestamp"),
         content=integer(64, "packet-content-length"), total=integer(64, "packet-total-length"),
         number=integer(8, "packet-sequence-number"), lost=integer(8, "discarded-event-record-counter-snapshot"), cpu_id="u8"),
     "event-record-header-field-class": structure(id=integer(8, "event-record-class-id"), time=integer(8, "default-clock-timestamp"))},
    {"type": "event-record-class", "name": "app:scalars", "payload-field-class": structure(
        a=integer(4, kind="bit-map", flags={"x": [[0, 1]]}), b=integer(4, kind="bit-array", **{"bit-order": "last-to-first"}),
        c=integer(8, kind="boolean"), d=integer(16, kind="floating-point-number"),
        e={"type": "variable-length-signed-integer", "mappings": {"low": [[-9, 0]]}, "preferred-display-base": 16},
        f={"type": "null-terminated-string", "encoding": "utf-16le"},
        g={"type": "dynamic-length-string", "length-field-location": BY_N},
        h={"type": "optional", "selector-field-location": {"path": ["c"]}, "field-class": "u8"})},
    {"type": "event-record-class", "id": 1, "specific-context-field-class": structure(blob={
        "type": "dynamic-length-blob", "length-field-location": BY_N}), "payload-field-class": structure(n="u8", list={
            "type": "dynamic-length-array", "length-field-location": {"path": ["n"]}, "element-field-class": structure(v={
                "type": "variant", "selector-field-location": {"path": [None, "n"]}, "options": [
                    {"name": "one", "selector-field-ranges": [[1, 1]], "field-class": {"type": "static-length-string", "length": 1}},
                    {"selector-field-ranges": [[2, 9]], "field-class": {
                        "type": "static-length-array", "length": 2, "element-field-class": "u8"}}]})})})


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def requests():
    """A trace with spans and nested fields."""
    return write_trace([begin(10, 11, 1, b"/api"), work(20, 11, -1), shape(30, 11, 1, 1.5, [1, 2]), end(40, 11, 1, 404)],
                       [begin(15, 22, 2), work(25, 22, 7), end(50, 22, 2)], per_packet=2)


def traces():
    """{name: {file name: bytes}}"""
    lttng = packets(struct.pack("<IB4sii", 5 << 5, 0, b"a\0b\0", 1, 2) + struct.pack("<IBB2H4B", 6 << 5 | 1, 1, 2, 1, 2, 1, 7, 1, 8) +
                    struct.pack("<IBQd16si", 7 << 5 | 2, 0, 77, 1.5, b"wide", -1))
    text = LTTNG.encode()
    in_packets = b"".join(struct.pack("<I16s3I5B", 0x75D11D57, bytes(range(16)), 0, 8 * (37 + len(part)), 8 * (39 + len(part)),
                                      0, 0, 0, 1, 8) + part + bytes(2) for part in (text[:999], text[999:]))
    folder = scratch()
    unspool("export", perf().write(folder / "perf.data"), "-o", folder / "stacks.ctf")
    stacks = files_of(next((folder / "stacks.ctf").rglob("metadata")).parent)
    return {"lttng": {"metadata": text, **lttng}, "packetized": {"metadata": in_packets, **lttng},
            "requests": files_of(requests()), "stacks": stacks,
            "ctf2": {"metadata": CTF2.encode(), **packets(b"\0\1\1\x21\1\0\x3c\x7fa\0\0\0z\5" + b"\1\2\1b\2\1\2\3\4")}}


def write_files(files, folder):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
