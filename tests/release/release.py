"""What a release is held to. `release.py` writes the folder of this build's version; the tests read every such folder.

    lib*.abi       the types and functions of each library, for abidiff
    constants.txt  each public enumerator and numeric macro
    flags.txt      each command's options, with their choices
    files/         recordings and traces, and in expected.json what commands say of them

Writing takes root, to record under a neutral host name. A folder is written once, and never changed.
"""
import json
import os
import re
import shlex
import socket
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))
from harness import BUILD, ROOT, UNSPOOL, compile_program, run, scratch, unspool  # noqa: E402

RELEASES = sorted(HERE.glob("[0-9]*"))
LIBRARIES = ["unspool-rt", "unspool"]
HEADERS = sorted((ROOT / "include/unspool").glob("*.h"))

RECORD = "unspool record -q -e cpu-clock:u -F 100"
WRITERS = [
    f"{RECORD} -o traced.data --trace 'app:request*' -- env UNSPOOL_STACKS=app:request_end ./server",
    f"{RECORD} -o compressed.data -z -- ./server",
    f"{RECORD} -o - -- ./server > pipe.data",
    f"{RECORD} -o waiting.data --off-cpu -- ./bare",
    f"{RECORD} -o kept.data --keep-stacks --stack-size 256 -- ./bare",
    "unspool record -q -F 100 -o ptrace.data --sampler ptrace -- ./bare",
    "UNSPOOL_TRACE=trace UNSPOOL_EVENTS=app:request_end ./server",
    "unspool export --format ctf -o exported compressed.data",
]
READERS = [
    *(f"{command} {name}" for name in ("traced.data", "compressed.data", "pipe.data", "waiting.data", "kept.data",
                                       "ptrace.data", "trace", "exported")
      for command in ("info --strict --format json", "report --children --format json", "print --time ,3% --format jsonl")),
    "types --format json traced.data",
    "report --during app:request --where 'status == SERVER_ERROR' --format json traced.data",
    "report --spans --format json traced.data",
    "report --weight time --format json waiting.data",
    "diff --format json traced.data compressed.data",
    "export --format folded traced.data",
    "export --format folded kept.data",
]


def flags():
    """Lines such as `report --tree=callers`, `report --sort=` for any value, and `report --children`."""
    found = []
    for command in re.findall(r"^  ([a-z-]+)  ", unspool("--help").stdout, re.M):
        options = re.findall(r"^ {2,6}(-\w)?(?:, )?(--[\w-]+)?(?:( |\[=)([^ \]\n]+))?", unspool(command, "--help").stdout, re.M)
        found.append(command)
        for letter, name, joint, value in options:
            choices = value.split("|") if re.fullmatch(r"[a-z|-]+", value) else []
            forms = [""] * (joint != " ") + ["="] * bool(joint) + [f"={choice}" for choice in choices]
            found += [f"{command} {flag}{form}" for flag in (letter, name) if flag for form in forms]
    return found


def constants():
    text = "".join(header.read_text() for header in HEADERS)
    names = re.findall(r"^\t(USP_\w+) = ", text, re.M) + re.findall(r"^#define (USP_(?!VERSION)\w+) [(\d]", text, re.M)
    source = scratch() / "constants.c"
    source.write_text("".join(f'#include "{header}"\n' for header in HEADERS) + "#include <stdio.h>\nint main(void) {"
                      + "".join(f'printf("{name} %d\\n", {name});' for name in names) + "}")
    return run(compile_program(source, f"-I{ROOT}/include")).stdout.splitlines()


def write_abi(library, folder):
    path = folder / f"lib{library}.abi"
    run("abidw", "--headers-dir", ROOT / "include/unspool", "--drop-private-types", "--drop-undefined-syms",
        "--exported-interfaces-only", "--no-corpus-path", "--no-comp-dir-path", "--no-elf-needed", "--short-locs",
        "--out-file", path, BUILD / f"lib{library}.so")
    return path


def answer(files, command):
    """What a reader prints, a value for each line where that is JSON."""
    output = unspool(*shlex.split(command), cwd=files).stdout
    if "jsonl" in command:
        return [json.loads(line) for line in output.splitlines()]
    return json.loads(output) if "json" in command else sorted(output.splitlines())


def write_files(files):
    run("cc", "-O2", "-static", f"-I{ROOT}/include", ROOT / "examples/server.c", BUILD / "libunspool-rt.a", "-o", "server")
    run("cc", "-O2", "-static", "-nostdlib", "-Wl,-z,noseparate-code", HERE / "bare.c", "-o", "bare")
    for command in WRITERS:
        run("sh", "-c", command, env={"PATH": f"{UNSPOOL.parent}:/usr/bin"})
    run("sh", "-c", f"rm server bare && chmod -R a+rX . && cp -r . {shlex.quote(str(files))}")
    answers = [f"{json.dumps(command)}: {json.dumps(answer(files, command))}" for command in READERS]
    (files / "expected.json").write_text("{\n" + ",\n".join(answers) + "\n}\n")


def main():
    if len(sys.argv) == 1:
        os.execvp("unshare", ["unshare", "--uts", sys.executable, "-B", __file__, "example"])
    socket.sethostname(sys.argv[1])
    folder = HERE / unspool("--version").stdout.split()[1]
    folder.mkdir()
    for name in LIBRARIES:
        write_abi(name, folder)
    (folder / "constants.txt").write_text("\n".join(constants()) + "\n")
    (folder / "flags.txt").write_text("\n".join(flags()) + "\n")
    with tempfile.TemporaryDirectory(prefix="example-") as place:
        os.chdir(place)
        write_files(folder / "files")


if __name__ == "__main__":
    main()
