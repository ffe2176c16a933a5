"""What operators and users type."""

import shlex

import pytest

from plugins.module_utils._benchlease.cli.arguments import parse
from plugins.module_utils._benchlease.cli.verbs import VERBS
from plugins.module_utils._benchlease.config import settings, target_settings
from plugins.module_utils._benchlease.config.settings import checked_config, unknown_accounts
from plugins.module_utils._benchlease.errors import BenchleaseError


def config(targets=None, users=()):
    return checked_config({"targets": targets or {}, "users": list(users), "admins": [], "require_kernel": True})


def test_single_values_and_stray_spaces_are_taken():
    given = {"kv260": {"usb": {"serial": " 0123 "}, "devices": "/dev//ttyUSB9", "tags": None}}
    expected = {"usb": [{"serial": "0123"}], "devices": ["/dev/ttyUSB9"], "holds": [], "tags": []}
    expected |= {"users": [], "require_lease": False, "cdi": [], "ports": [], "grace": None}
    expected |= {"private_ports": None, "before_lease": [], "after_lease": [], "hook_timeout": 120, "env": {}}
    expected |= {"max_duration": None, "idle_limit": None}
    assert config(given)["targets"] == {"kv260": expected}


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ({"a": {"usb": [{"serial": 83}]}}, "Put it in quotes"),
        ({"a": {"usb": [{"id": "403:6010"}]}}, "targets.a.usb.id"),
        ({"a": {"usb": [{}]}}, "serial, port, id"),
        ({"a": {"device": ["/dev/x"]}}, "unknown key 'device'"),
        ({"a": {"devices": ["/dev/x"], "ports": ["3121-"]}}, "from 1 to 65535"),
        ({"a": {"devices": ["/dev/ttyUSB*"]}}, "no wildcard"),
        ({"a": {"devices": ["/dev/../etc/passwd"]}}, "isn't a device node"),
        ({"a": {"devices": ["/dev/shm"]}}, "isn't a device node"),
        ({"a": {"tags": ["x"]}}, "nothing to lease"),
        ({"a": {"holds": ["x"], "require_lease": "maybe"}}, "true or false"),
        ({"a": None}, "targets.a"),
        ({"../a": {"holds": ["x"]}}, "'../a' isn't valid"),
        ({"a": {"holds": ["x"]}, "A": {"holds": ["y"]}}, "differ only in case"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(targets, cause):
    with pytest.raises(BenchleaseError) as refusal:
        config(targets)
    assert refusal.value.code == "invalid_config"
    assert cause in f"{refusal.value.msg} {refusal.value.hint}"


@pytest.mark.parametrize("name", ["a\nALL ALL=(ALL) ALL", 'a" ALL', 'a\\" ALL', "!a", "#0", "+net", "a\\", ""])
def test_an_account_cannot_carry_sudoers_syntax(name):
    with pytest.raises(BenchleaseError, match="users"):
        config(users=[name])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_duration": 3600}, "with a unit"),
        ({"exempt_units": ["../x"]}, "exempt_units"),
        ({"exempt_units": ["user.slice"]}, "isn't one service"),
        ({"attach_cgroup": "/no/such.slice"}, "there is no cgroup"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(options, cause):
    with pytest.raises(BenchleaseError, match=cause):
        checked_config(options)


@pytest.mark.parametrize("verb", VERBS)
def test_each_example_in_the_help_parses(verb):
    for example in VERBS[verb].examples:
        words, _, command = example.partition(" >")[0].partition(" -- ")
        assert parse(shlex.split(words), command.split()).verb == verb


def test_a_misspelled_account_is_pointed_out():
    (warning,) = unknown_accounts(config(users=["root", "%root", "rooot"]))
    assert warning.startswith("rooot ")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("2H", 7200),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("1 d", 86400),
        ("30min", 1800),
        ("1 hour", 3600),
        ("2 Hours, 5 mins and 1 sec", 7501),
        ("1 week", 604800),
    ],
)
def test_durations(text, seconds):
    assert parse(["acquire", "kv260", "--ttl", text], []).ttl == seconds


@pytest.mark.parametrize(
    ("words", "command", "cause"),
    [
        (["acquire", "kv260", "--ttl", "30"], [], "with a unit"),
        *((["acquire", "kv260", "--ttl", text], [], "with a unit") for text in ("30ms", "1 month", "1,5h", "1h30")),
        (["run", "kv260", "openocd"], [], "put it after --"),
        (["acquire", "kv260"], ["true"], "takes no command"),
        (["statsu"], [], "no verb"),
        (["acquire"], [], "name a target"),
        (["acquire", "kv260", "--tag", "x"], [], "either"),
        (["acquire", "kv260", "--count", "2"], [], "goes with a tag"),
        (["status", "--query", "a["], [], "--query"),
    ],
)
def test_usage_errors(words, command, cause):
    with pytest.raises(BenchleaseError, match=cause) as refusal:
        parse(words, command)
    assert refusal.value.code == "usage"


@pytest.mark.parametrize(("given", "seconds"), [(0, 0), ("0", 0), ("0s", 0), ("2 Min", 120), ("", 10), (None, 10)])
def test_a_grace_can_be_nothing_and_reads_back_as_it_was_given(given, seconds):
    stored = settings.checked_config({"grace": given, "targets": {"a": {"holds": "a", "grace": given}}})
    assert (stored["grace"], stored["targets"]["a"]["grace"]) == (seconds, None if given in ("", None) else seconds)
    targets = {"a": target_settings.options_of(stored["targets"]["a"])}
    assert settings.checked_config(settings.options_of(stored) | {"targets": targets}) == stored


@pytest.mark.parametrize("given", [30, "soon", False, "-1s"])
def test_a_grace_needs_a_unit(given):
    with pytest.raises(BenchleaseError, match=r"grace: .* with a unit"):
        settings.checked_config({"grace": given})


def test_hooks_are_scripts_or_lists_of_words():
    given = {"holds": "a", "before_lease": "power on\r\nsleep 1\r\n", "after_lease": ["power", " off ", ""]}
    target = config({"a": given})["targets"]["a"]
    assert (target["before_lease"], target["after_lease"]) == (
        ["/bin/sh", "-c", "power on\nsleep 1"],
        given["after_lease"],
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"before_lease": ["uhubctl", "-a", False]}, "YAML read this as False"),
        ({"before_lease": ["uhubctl -a cycle"]}, "isn't a program"),
        ({"after_lease": {"run": "x"}}, "after_lease"),
        ({"hook_timeout": 30}, "with a unit"),
        ({"env": {"PIN": 83}}, "env.PIN: YAML read this as 83"),
        ({"env": {"A;reboot": "x"}}, "isn't valid"),
        ({"env": {"BENCHLEASE_TTY": "x"}}, "isn't valid"),
        ({"env": ["A=1"]}, "names with values"),
        ({"private_ports": False}, "private_ports"),
    ],
)
def test_a_hook_or_a_variable_that_could_be_misread_is_refused(given, cause):
    with pytest.raises(BenchleaseError, match=cause):
        config({"a": {"holds": "a", **given}})


def test_limits_and_exemptions_are_read_as_people_write_them():
    given = {"max_targets": {"GPU": "2"}, "exempt_containers": "b, a", "exempt_programs": "/usr/bin/nvtop"}
    stored = settings.checked_config(given | {"targets": {"a": {"holds": "a", "tags": "Gpu"}}})
    assert [stored[key] for key in given] == [{"gpu": 2}, ["a", "b"], ["/usr/bin/nvtop"]]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"max_targets": {"gpus": 2}}, "no target has the tag gpus"),
        ({"max_targets": {"gpu": 1, "GPU": 2}}, "given twice"),
        ({"max_targets": {"gpu": 0}}, "0 isn't valid"),
        ({"max_targets": {"gpu": True}}, "True isn't valid"),
        ({"max_targets": 2}, "tags with numbers"),
        ({"exempt_programs": ["nvtop"]}, "exempt_programs"),
        ({"targets": {"a": {"holds": "a", "idle_limit": "1h"}}}, "no hardware to be open"),
    ],
)
def test_a_limit_or_an_exemption_that_would_do_nothing_is_refused(given, cause):
    with pytest.raises(BenchleaseError, match=cause):
        settings.checked_config({"targets": {"a": {"holds": "a", "tags": "gpu"}}} | given)
