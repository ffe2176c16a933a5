"""What `benchlease confine install --config` makes of a file. With --user, that needs no bench."""

import json

import pytest

from plugins.module_utils._benchlease.cli.command import main

PAIR = ["/dev/ttyUSB70", "/dev/ttyUSB71"]
BOARD = "targets: {a: {holds: [x]}}\n"


@pytest.fixture
def install(tmp_path, monkeypatch, capsys):
    """Gives the stored configuration, or the error."""
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))

    def install(text):
        (tmp_path / "given").write_text(text or "")
        status = main(["confine", "install", "--user", "--json", *["--config", f"{tmp_path}/given"] * bool(text)])
        said = json.loads(capsys.readouterr().out)
        return said if status else json.loads(next(tmp_path.rglob("config.json")).read_text())

    return install


def refusal(result):
    assert result.get("code") == "invalid_config", result
    return f"{result['msg']} {result['hint']}"


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        *(("devices", f'"{separator.join(PAIR)}"', PAIR) for separator in (", ", ",", " ", " ; ", r"\n")),
        ("devices", f'["{", ".join(PAIR)},"]', PAIR),
        ("devices", r"/dev/disk/by-label/MY\x20BOARD", [r"/dev/disk/by-label/MY\x20BOARD"]),
        ("tags", '"a, b"', ["a", "b"]),
        ("tags", '["a,b", "big board"]', ["a", "b", "big board"]),
        ("tags", "gro\u0308\xdfe", ["gr\xf6\xdfe"]),
        ("ports", "3121.0", [3121]),
        ("holds", '"tftp:a, tftp:b"', ["tftp:a", "tftp:b"]),
        ("users", '"alice, %domain users"', ["%domain users", "alice"]),
        ("users", r"['CORP\john', CORP+john, '%CORP\fpga']", [r"%CORP\fpga", "CORP+john", r"CORP\john"]),
        ("ports", "3000-3002", [3000, 3001, 3002]),
        ("ports", '[3121, "3000 - 3001", "4444, 6666 6667"]', [3000, 3001, 3121, 4444, 6666, 6667]),
        *(("usb", f"{{id: {typed}}}", [{"id": "0403:6010"}]) for typed in ("0x0403:0x6010", "0x403:0X6010")),
        ("require_lease", "1", True),
    ],
)
def test_a_value_with_one_meaning_is_read(install, key, typed, meant):
    other = "holds" if key == "ports" else "ports"
    assert install(f"targets:\n  a:\n    {other}: '9'\n    {key}: {typed}\n")["targets"]["a"][key] == meant


@pytest.mark.parametrize(
    ("key", "typed", "named"),
    [
        *(
            ("devices", json.dumps(path), path)
            for path in (
                *("/dev/ttyUSB*", "/dev/ttyUSB[01]", "/dev/ttyUSB{0,1}", "/dev/ttyUSB0,1", "/dev/ttyUSB$N"),
                *("/dev/ttyUSB70 ttyUSB71", "/dev/ttyUSB70:/dev/ttyUSB71", "/dev/ttyUSB70 # console"),
            )
        ),
        ("devices", r'"/dev/ttyUSB70\u200b"', r"\u200b"),
        ("devices", "/dev/NULL", "but /dev/null is"),
        ("tags", "a b", "['a', 'b'] or ['a b']"),
        ("usb", '{serial: "FT*"}', "FT*"),
        ("usb", '{serial: "FT1, FT2"}', "FT1, FT2"),
        ("usb", '{serial: "{{ kv260_serial }}"}', "only Ansible fills in"),
        ("usb", '{port: "001-002"}', "001-002"),
        ("ports", "3005-3000", "3005-3000"),
        ("ports", "[1-65535, 1-65535]", "more than 65536 ports"),
        ("Devices", "/dev/null", "Did you mean devices?"),
    ],
)
def test_any_other_is_refused_by_name(install, key, typed, named):
    assert named in refusal(install(f"targets:\n  a:\n    holds: x\n    {key}: {typed}\n"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"lease_confine_users: [alice]\n{BOARD}", "lease_confine_users has the role's prefix, and targets doesn't"),
        ("lease_confine_target: {a: {holds: x}}", "'lease_confine_target' Did you mean lease_confine_targets?"),
        ("lease_confine_users: []\nlease_config_targets: {}", "Did you mean lease_confine_targets?"),
        ("target: {a: {holds: x}}", "Did you mean targets?"),
        ('{"targets": {"a": {"holds": "x"}}, "targets": {}}', "the key targets is repeated"),
        ('{"targets": {"a": {"holds": "x"}, "a": {"holds": "y"}}}', "the key a is repeated"),
        (f"{BOARD}targets: {{}}", "the key targets is repeated"),
        (f"users: []\n---\n{BOARD}", "line 3: a second document"),
        ("lease_confine_targets:\n\xa0 a: {holds: x}", "line 2 has a no-break space"),
        ('// exported\n{"users": []}', "line 1 has a comment"),
        ("# nothing", "not an empty value"),
        ("targets: []", "expected names"),
        ("state: gone", "one of present, detached, absent"),
        ("state: absent", "only for a bench that root has set up"),
        (f"users: [&a {'x' * 100_000}{', *a' * 100_000}]", "expand to more than 4 MiB"),
    ],
    ids=lambda text: text[:40],
)
def test_a_file_that_could_be_misread_changes_nothing(install, text, named):
    before = install(BOARD)
    assert named in refusal(install(text))
    assert install(None) == before


def test_a_hosts_other_variables_are_passed_over(install):
    text = f"---\nansible_host: '{{{{ address }}}}'\nbenchlease_sandboxes: []\nlease_confine_{BOARD}---\n"
    assert list(install(text)["targets"]) == ["a"]


def test_a_key_overrides_one_that_a_merge_brings(install):
    text = """targets:
      a: &first {holds: a, tags: one, ports: 1}
      b: &second {<<: *first, holds: b}
      c: {tags: own, <<: [*second, *first]}"""
    found = {name: (t["holds"], t["tags"], t["ports"]) for name, t in install(text)["targets"].items()}
    assert found == {"a": (["a"], ["one"], [1]), "b": (["b"], ["one"], [1]), "c": (["b"], ["own"], [1])}


def test_targets_stay_unless_they_are_given(install):
    targets = install(BOARD)["targets"]
    assert [install(text)["targets"] for text in ("max_duration: 8h", "targets:", "targets: {}")] == [targets] * 2 + [
        {}
    ]


def test_what_an_earlier_release_misread_is_put_right(install, tmp_path):
    stored = install(f"{BOARD}max_duration: 90 minutes")
    stored["targets"]["a"] |= {"devices": [", ".join(PAIR)], "tags": ["a, b"]}
    next(tmp_path.rglob("config.json")).write_text(json.dumps(stored))
    stored["targets"]["a"] |= {"devices": PAIR, "tags": ["a", "b"]}
    assert (install(None), stored["max_duration"]) == (stored, 5400)
