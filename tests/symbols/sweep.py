"""Names every byte of a binary's functions, through a recording that has a sample at each."""
from binaries import build_id
from harness import run
from mapped import BASE, Mapped, stacks


def executable_segments(binary):
    rows = [line.split() for line in run("readelf", "-lW", binary).stdout.splitlines()]
    return [(int(row[2], 16), int(row[1], 16), int(row[4], 16)) for row in rows if row[:1] == ["LOAD"] and "E" in "".join(row[6:-1])]


def all_functions(binary):
    """[(name, address, size)]: unlike `functions`, with each of those that share a name."""
    rows = [line.split() for line in run("nm", "-nS", binary).stdout.splitlines()]
    return [(row[3], int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4 and row[2] in "tTW"]


def record_all(binary, path=None):
    recording = Mapped()
    for address, offset, size in executable_segments(binary):
        slack = offset % 4096
        recording.mmap(str(path or binary), BASE + address - slack, -(-(size + slack) // 4096) * 4096, offset - slack)
    if build_id(binary):
        recording.identify(path or binary, build_id(binary))
    for _, start, size in all_functions(binary):
        for address in range(start, start + size):
            recording.hit(BASE + address)
    return recording.save()


def names_in(binary):
    return {name for stack in stacks(record_all(binary)) for name in stack}
