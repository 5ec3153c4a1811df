"""Builds the profiles of other tools, without the code under test, and reads what the command makes of them."""
import json
from collections import Counter

from harness import unspool
from recordings import field, varint

STACKS = {"main;parse;lex": 30, "main;walk;walk;lex": 50, "main;walk": 20}


def folded(stacks=STACKS):
    return "".join(f"{stack} {count}\n" for stack, count in stacks.items())


class Pprof:
    def __init__(self, types=(("samples", "count"), ("cpu", "nanoseconds"))):
        self.strings, self.locations = {"": 0}, {}
        self.body = b"".join(field(1, field(1, self.text(name)) + field(2, self.text(unit))) for name, unit in types)

    def text(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def location(self, name):
        if name not in self.locations:
            number = self.locations[name] = len(self.locations) + 1
            self.body += field(5, field(1, number) + field(2, self.text(name)) + field(4, self.text("app.go")))
            self.body += field(4, field(1, number) + field(4, field(1, number) + field(2, 10 * number)))
        return self.locations[name]

    def sample(self, stack, values, labels=()):
        """`stack` is names from the root, with semicolons between them, or the ids of locations from the leaf."""
        ids = [self.location(name) for name in reversed(stack.split(";"))] if isinstance(stack, str) else stack
        body = field(1, b"".join(map(varint, ids))) + field(2, b"".join(varint(value % 2**64) for value in values))
        for key, value in labels:
            body += field(3, field(1, self.text(key)) + (field(2, self.text(value)) if isinstance(value, str) else field(3, value)))
        self.body += field(2, body)
        return self

    def bytes(self):
        return self.body + b"".join(field(6, text) for text in self.strings)


def pprof(stacks=STACKS):
    profile = Pprof()
    for stack, count in stacks.items():
        profile.sample(stack, [count, count * 10**6])
    return profile


def speedscope(stacks=STACKS, evented=False):
    names = sorted({name for stack in stacks for name in stack.split(";")})
    samples = [[names.index(name) for name in stack.split(";")] for stack in stacks]
    profile = {"name": "one", "unit": "milliseconds", "startValue": 0, "endValue": sum(stacks.values())}
    if evented:
        events, now = [], 0
        for frames, weight in zip(samples, stacks.values()):
            events += [{"type": "O", "frame": frame, "at": now} for frame in frames]
            now += weight
            events += [{"type": "C", "frame": frame, "at": now} for frame in reversed(frames)]
        profile.update(type="evented", events=events)
    else:
        profile.update(type="sampled", samples=samples, weights=list(stacks.values()))
    return {"shared": {"frames": [{"name": name} for name in names]}, "profiles": [profile]}


def cpuprofile(stacks=STACKS):
    """A sample for each millisecond."""
    nodes, samples = {(): {"id": 1, "callFrame": {"functionName": "(root)", "url": ""}, "children": []}}, []
    for stack, count in stacks.items():
        path = ()
        for name in stack.split(";"):
            parent, path = nodes[path], (*path, name)
            if path not in nodes:
                frame = {"functionName": name, "url": "file:///app.js", "lineNumber": 4}
                nodes[path] = {"id": len(nodes) + 1, "callFrame": frame, "children": []}
                parent["children"].append(len(nodes))
        nodes[path]["hitCount"] = count
        samples += [nodes[path]["id"]] * count
    return {"nodes": list(nodes.values()), "startTime": 0, "endTime": 1000 * (len(samples) + 1), "samples": samples,
            "timeDeltas": [1000] * len(samples)}


def specimens(stacks=STACKS):
    """By a name for it, each format's file, and the weight that it gives to one of the stacks' counts."""
    return {"folded": (folded(stacks).encode(), 1), "pprof": (pprof(stacks).bytes(), 10**6),
            "sampled": (json.dumps(speedscope(stacks)).encode(), 10**6),
            "evented": (json.dumps(speedscope(stacks, evented=True)).encode(), 10**6),
            "cpuprofile": (json.dumps(cpuprofile(stacks)).encode(), 10**6)}


def parse_folded(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[stack] += int(count)
    return stacks


def weights(*arguments, weight="period", **options):
    """The weight of each stack."""
    return parse_folded(unspool("export", "--format", "folded", "--weight", weight, *arguments, **options).stdout)
