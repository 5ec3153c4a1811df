"""Runs the fuzz targets: run.py FUZZ-BUILD SECONDS [NAME...].

Each target first replays findings/NAME/, the inputs that once broke it, and is then fuzzed for SECONDS from its seeds.
A seeds_*.py beside this file makes them: its function seed_NAME(folder) writes those of fuzz_NAME.c. What a run learns
stays in FUZZ-BUILD/corpus/NAME/ for the next, and an input that breaks a target goes to FUZZ-BUILD/found/.
"""
import importlib
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE.parent / "support"))
SEEDERS = {name.removeprefix("seed_"): function for path in HERE.glob("seeds_*.py")
           for name, function in vars(importlib.import_module(path.stem)).items() if name.startswith("seed_")}
OPTIONS = ["-seed=1", "-timeout=25", "-rss_limit_mb=2048", "-malloc_limit_mb=1100"]


def fuzz(build, seconds, name):
    """Returns whether the target held."""
    corpus, found, dictionary = build / "corpus" / name, build / "found", HERE / f"{name}.dict"
    for folder in corpus, found:
        folder.mkdir(parents=True, exist_ok=True)
    SEEDERS[name](corpus)
    target = [build / "tests/fuzz" / f"fuzz_{name}", *OPTIONS, f"-artifact_prefix={found}/{name}-"]
    findings = sorted((HERE / "findings" / name).glob("*"))
    runs = [[*target, *findings]] if findings else []
    runs.append([*target, f"-max_total_time={seconds}", *[f"-dict={dictionary}"] * dictionary.exists(), corpus])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        for command in runs:
            result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace",
                                    env={**os.environ, "TMPDIR": scratch})
            lines = result.stderr.splitlines()
            if result.returncode:
                print(f"{name}: FAILED", *lines[-80:], sep="\n", flush=True)
                return False
    print(f"{name}: {len(findings)} findings replayed; {lines[-1]}", flush=True)
    return True


def main():
    build, seconds = Path(sys.argv[1]).resolve(), int(sys.argv[2])
    names = sys.argv[3:] or sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(lambda name: fuzz(build, seconds, name), names))) else 1


sys.exit(main())
