"""Random spec directories, with the clashes, overrides, faults and spellings that real ones have."""

import json

import yaml

NAMES = ("0", "1", "all", "1:0")
FAULTS = (
    lambda spec, edits: spec.update(cdiVersion="0.4.0"),
    lambda spec, edits: spec.update(cdiVersion="0.9.0"),
    lambda spec, edits: spec.update(comment="unknown field"),
    lambda spec, edits: spec["devices"].append(spec["devices"][0]),
    lambda spec, edits: spec["devices"].append({"name": "empty", "containerEdits": {}}),
    lambda spec, edits: edits.update(env=["NO_VALUE"]),
    lambda spec, edits: edits.update(hooks=[{"hookName": "sometime", "path": "/bin/true"}]),
    lambda spec, edits: edits.update(deviceNodes=[{"path": "/dev/generated/x", "permissions": "rx"}]),
    lambda spec, edits: edits.update(mounts=[{"containerPath": "/generated/x"}]),
)


def _edits(random):
    nodes = [
        {"path": f"/dev/generated/{random.randrange(1000)}", "hostPath": "/dev/lab/gpu0"}
        for _ in range(random.randint(1, 2))
    ]
    mounts = [
        {
            "containerPath": f"/generated/{random.randrange(1000)}",
            "hostPath": "/etc/hostname",
            "options": ["ro", "bind"],
        }
        for _ in range(random.randint(0, 2))
    ]
    return {random.choice(["deviceNodes", "devicenodes"]): nodes, "mounts": mounts}


def spec_text(random, kind):
    devices = [{"name": name, "containerEdits": _edits(random)} for name in random.sample(NAMES, random.randint(1, 3))]
    spec = {"cdiVersion": random.choice(["0.5.0", "0.6.0", "v0.7.0"]), "kind": kind, "devices": devices}
    if random.random() < 0.5:
        spec["containerEdits"] = _edits(random)
    if random.random() < 0.2:  # PyYAML writes this as an anchor and an alias.
        devices[0]["containerEdits"] = devices[-1]["containerEdits"]
    if random.random() < 0.25:
        devices[0]["containerEdits"] = edits = {"env": ["A=1"]}
        random.choice(FAULTS)(spec, edits)
    text = random.choice([yaml.safe_dump(spec), json.dumps(spec), json.dumps(spec, indent="\t")])
    return random.choice([text] * 5 + ["\ufeff" + text, text.replace("\n", "\r\n"), f"{text}\n---\n{text}"])


def spec_files(random, kind, directories):
    """By path. Every file is about `kind`, and has its class in its name."""
    suffixes = [".yaml", ".yaml", ".yaml", ".json", ".json", ".yml"]
    return {
        f"{directory}/{kind.partition('/')[2]}-{number}{random.choice(suffixes)}": spec_text(random, kind)
        for directory in directories
        for number in range(random.choice([0, 1, 1, 1, 2]))
    }
