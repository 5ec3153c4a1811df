"""What the tests that run the command share."""
import atexit
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build"))
UNSPOOL = BUILD / "unspool"
SANITIZE = os.environ.get("UNSPOOL_SANITIZE", "")

# Tests ask no server for debug files, and a sanitizer's finding never passes for an expected failure.
os.environ.pop("DEBUGINFOD_URLS", None)
os.environ["ASAN_OPTIONS"] = "exitcode=99"
os.environ["UBSAN_OPTIONS"] = "exitcode=99:print_stacktrace=1"


def scratch():
    """A new folder that is removed at exit."""
    folder = Path(tempfile.mkdtemp(prefix="unspool-test-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def corpus(relative=""):
    """A path below UNSPOOL_CORPUS. Skips the test if that is not set."""
    if not os.environ.get("UNSPOOL_CORPUS"):
        raise unittest.SkipTest("UNSPOOL_CORPUS is not set")
    return Path(os.environ["UNSPOOL_CORPUS"]) / relative


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            raise unittest.SkipTest(f"{program} is not installed")


def run(*command, status=0, **options):
    """Runs a program, and checks its exit status unless that is None. Output is text unless text=False."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 240, "text": True, **options}
    if options["text"]:
        options.setdefault("errors", "surrogateescape")
    result = subprocess.run([str(word) for word in command], **options)
    if status is not None and result.returncode != status:
        raise AssertionError(f"{result.args} exited with {result.returncode}, not {status}:\n{result.stderr}")
    return result


def unspool(*arguments, **options):
    return run(UNSPOOL, *arguments, **options)


def unspool_json(*arguments, **options):
    return json.loads(unspool(*arguments, "--format", "json", **options).stdout)


def compile_program(source, *flags, compiler="cc", output=None):
    """Builds a source file with -O2 and no frame pointers, unless the flags say otherwise."""
    need(compiler)
    output = output or scratch() / Path(source).stem
    run(compiler, "-O2", "-fomit-frame-pointer", "-pthread", source, *flags, "-o", output)
    return output
