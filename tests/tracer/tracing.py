"""Builds traced programs, runs them, and reads their traces with both unspool and babeltrace2."""
import json
import os
import sys
from pathlib import Path

from harness import BUILD, ROOT, need, run, scratch, unspool

sys.path.append(str(ROOT / "tests/unwind"))
import toolchains  # noqa: E402

PROGRAMS = Path(__file__).parent / "programs"
INCLUDE = f"-I{ROOT}/include"
SHARED = (f"-L{BUILD}", "-lunspool-rt", f"-Wl,-rpath,{BUILD}")
build = toolchains.build_tool


def trace(program, *arguments, runner=run, **variables):
    """Runs a program with UNSPOOL_TRACE and the other variables set. Returns the folder, and what it printed."""
    folder = scratch() / "a trace"
    settings = {f"UNSPOOL_{name.upper()}": str(value) for name, value in {"trace": folder, **variables}.items()}
    return folder, runner(program, *arguments, env={**os.environ, **settings}).stdout


def babeltrace(folder):
    """Its lines. It must have no complaint."""
    need("babeltrace2")
    result = run("babeltrace2", folder)
    assert result.stderr == "", result.stderr
    return result.stdout.splitlines()


def events(*arguments):
    return [json.loads(line) for line in unspool("print", "--strict", "--format", "jsonl", *arguments).stdout.splitlines()]


def checked_events(folder):
    """The events, of which babeltrace2 must see as many."""
    ours = events(folder)
    assert len(ours) == sum(" unspool:" not in line for line in babeltrace(folder))
    return ours


def functions(event):
    return [frame.get("symbol") for frame in event["stack"]]
