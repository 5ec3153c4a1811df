"""The unwinder, beside libunwind, glibc and elfutils.

In process (unwind/targets/local.c, linked with the shared libraries): stacks of about 40 frames through 2,000 functions, in
thread CPU time. Each figure is the best of several processes, run in turn. "Changing" walks a new random stack each time,
and subtracts the time that building the stacks takes. "First walk" is a process's very first. "Two threads" times one
thread while another walks a different stack through the same cache. Memory is the growth of the resident set.

Quick table against interpreter (unwind/sample.c): the C++ compiler proper is sampled by ptrace, and then the copied stacks
are walked in each mode. The first pass, which compiles the table and faults the binary's pages in, is shown apart.

`unspool stack` and eu-stack each print a process of 100 sleeping threads.
"""
import shutil
import subprocess
import time
from pathlib import Path
from typing import Iterator

from measure import ROOT, Context, Row, Unavailable, best_of, faster, output

RUNS = 15


def build(context: Context, source: Path, *flags: str) -> Path:
    program = context.scratch / source.stem
    output(["cc", "-O2", "-pthread", f"-I{ROOT}/include", source, f"-L{context.build}", "-lunspool-rt", *flags,
            f"-Wl,-z,now,-rpath,{context.build}", "-o", program])
    return program


def in_process(context: Context) -> Iterator[Row]:
    program = build(context, ROOT / "bench/unwind/local.c", "-lunwind")

    def best(*cases: str) -> list[float]:
        rounds = [[float(output([program, *case.split()])) for case in cases] for _ in range(RUNS)]
        return [min(figures) for figures in zip(*rounds)]

    alone, libunwind, glibc, beside = best("same unspool", "same libunwind", "same glibc", "threads unspool")
    yield faster("usp_backtrace, one stack, against unw_backtrace", alone, libunwind, 2.5, "ns a frame")
    yield faster("The same, against glibc's backtrace", alone, glibc, 2.5, "ns a frame")
    yield faster("Changing stacks, against unw_backtrace", *best("changing unspool", "changing libunwind"), 1.3,
                 "ns a frame")
    yield faster("First walk, against unw_backtrace", *best("first unspool", "first libunwind"), 1, "µs")
    yield faster("Cursor step, against unw_step", *best("cursor unspool", "cursor libunwind"), 10, "ns")
    yield Row("Two threads at once, against one", f"{beside:.3g} ns a frame", f"{alone:.3g} ns a frame",
              f"{alone / beside:.3g}x", "1x, within 5%", beside <= 1.05 * alone)
    ours, peer = best("memory unspool", "memory libunwind")
    yield Row("Memory touched", f"{ours:.0f} KB", f"{peer:.0f} KB", "", "under 1 MB", ours < 1024)


def library_size(context: Context) -> Row:
    stripped = context.scratch / "stripped.so"
    output(["strip", context.build / "libunspool-rt.so", "-o", stripped])
    size = stripped.stat().st_size / 1000
    return Row("Stripped shared library", f"{size:.0f} KB", "", "", "under 200 KB", size < 200)


def quick_table(context: Context) -> Iterator[Row]:
    source = context.scratch / "compile.ii"
    output(["g++", "-O2", "-E", context.shared("workloads/compile.cpp"), "-o", source])
    compiler = output(["g++", "-print-prog-name=cc1plus"]).strip()
    figures = output([build(context, ROOT / "bench/unwind/sample.c"), 5000, compiler, "-quiet", "-O2", source, "-o",
                      context.scratch / "compile.s"])
    samples, different, compiling, quick, exact = map(float, figures.split())
    yield Row("Stacks on which quick table and interpreter differ", f"{different:.0f} of {samples:.0f}", "", "", "none",
              different == 0)
    yield faster("Quick table, against the interpreter", quick, exact, 10, "ns a frame")
    yield faster("The same, in the pass that compiles it", compiling, exact, 1, "ns a frame")


def stack_command(context: Context) -> Row:
    if not shutil.which("eu-stack"):
        raise Unavailable("eu-stack is not installed")
    program = build(context, ROOT / "tests/unwind/programs/sleepers.c")
    with subprocess.Popen([program, "99"], stdin=subprocess.PIPE) as process:
        time.sleep(0.3)
        ours, peer = best_of(RUNS, [context.unspool, "stack", process.pid], ["eu-stack", "-p", process.pid])
    return faster("stack PID with 100 threads, against eu-stack", ours.seconds * 1000, peer.seconds * 1000, 5, "ms")


def run(context: Context) -> Iterator[Row]:
    yield from in_process(context)
    yield library_size(context)
    yield stack_command(context)
    yield from quick_table(context)
