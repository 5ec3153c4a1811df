"""Seeds for the targets that read the profiles of other tools."""
import json

import profiles
from recordings import field

STACKS = {"main;parse;lex": 2, "[truncated];walk;[guessed];_Z3lexv": 1, "[unsampled]": 1, 'process 7:"a b";main': 1}


def seed_pprof(folder):
    profile = profiles.pprof(STACKS)
    profile.body += field(3, field(1, 1) + field(2, 4096) + field(3, 8192) + field(5, profile.text("/absent")))
    profile.body += field(4, field(1, 90) + field(2, 1) + field(3, 5000))
    profile.body += field(4, field(1, 91) + field(2, 1) + field(4, field(1, 1)) + field(4, field(1, 2)))
    profile.sample([90, 91], [1, 5], [("thread", "one"), ("tid", 3), ("size", 8), ("size", "large")])
    (folder / "labels").write_bytes(profile.bytes() + field(9, 10**18) + field(14, 1))


def seed_folded(folder):
    text = profiles.folded(STACKS)
    (folder / "plain").write_text(text)
    (folder / "threads").write_text("# note\r\napp;[truncated];a 1.5\r\napp;b 2\r\n")
    (folder / "wide").write_text(text, encoding="utf-16")


def seed_speedscope(folder):
    for evented in False, True:
        file = {**profiles.speedscope(STACKS, evented), "exporter": "unspool"}
        file["profiles"].append({**file["profiles"][0], "name": "app (12)", "unit": "none"})
        (folder / f"evented-{evented}").write_text(json.dumps(file))


def seed_cpuprofile(folder):
    file = profiles.cpuprofile(STACKS)
    (folder / "timed").write_text(json.dumps(file))
    (folder / "counted").write_text(json.dumps({"nodes": file["nodes"]}))
