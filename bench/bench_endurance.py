"""Ten minutes of recording a shell that starts one short program after another. Memory is the recorder's peak."""
from typing import Iterator

from bench_record import build, record
from measure import Context, Row


def run(context: Context) -> Iterator[Row]:
    loop = f"while :; do {build(context, 'split.c')} 20; sleep 0.05; done"
    peaks = record(context, "long.data", "-z", "--duration", 600, "sh", "-c", loop).resident_mb
    first, last = peaks[len(peaks) // 10], peaks[-len(peaks) // 100]
    yield Row("Memory after one minute, and after ten", f"{first:.1f} MB, {last:.1f} MB", "", f"{last / first:.2f}x",
              "flat (at most 1.1x)", last <= 1.1 * first)
