"""The everyday container options, as people write them."""

import pytest

from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.sandbox import archive, plan
from plugins.module_utils._benchlease.sandbox.driver import options


def mount(**given):
    return {"type": "volume", "source": None, "read_only": False, "tmpfs_size": None, "tmpfs_mode": None} | given


def test_spellings_of_one_thing_come_out_the_same():
    assert options.ulimits(["NOFILE=9:99", " memlock:-1"]) == options.ulimits(["memlock:-1:-1", "nofile:9:99"])
    assert options.tmpfs(["/a/", "//b:ro"]) == {"/a": "mode=1777", "/b": "ro,mode=1777"}
    assert options.tmpfs(["/a:mode=700"]) == {"/a": "mode=700"}
    assert options.words("sh -c 'a b'") == options.words(["sh", "-c", "a b"])
    assert options.port_bindings(["8080:80/TCP", "[::1]:53:53/udp", "9"], "bridge") == {
        "80/tcp": [{"HostIp": "", "HostPort": "8080"}],
        "53/udp": [{"HostIp": "::1", "HostPort": "53"}],
        "9/tcp": [{"HostIp": "", "HostPort": ""}],
    }


@pytest.mark.parametrize(
    ("parse", "given", "cause"),
    [
        (options.ulimits, ["nofile"], "isn't a limit"),
        (options.ulimits, ["nofile:1", "nofile:2"], "repeats"),
        (options.tmpfs, ["run"], "absolute"),
        (options.tmpfs, ["/run/benchlease"], "supervisor"),
        (options.mounts, [mount(target="/run")], "supervisor"),
        (options.mounts, [mount(target="/x", source="benchlease-runtime-0123456789abcdef")], "supervisor"),
        (options.mounts, [mount(target="/x", type="tmpfs", tmpfs_mode=448)], "octal"),
        (options.mounts, [mount(target="/x", tmpfs_size=1)], "is a volume"),
        (options.words, ["echo", True], "other than text"),
        (options.words, {"echo a": "b"}, "colon"),
        (options.words, "echo 'a", "split"),
        (lambda given: options.port_bindings(given, "none"), ["80"], "network_mode: none"),
        (lambda given: options.port_bindings(given, "bridge"), [1342], "22:22"),
        (lambda given: options.port_bindings(given, "bridge"), ["1-999999999"], "above 65535"),
        (lambda given: options.port_bindings(given, "bridge"), ["localhost:80:80"], "Invalid port"),
    ],
)
def test_a_bad_value_is_named(parse, given, cause):
    with pytest.raises(BenchleaseError, match=cause):
        parse(given)


def test_a_secret_in_the_wrong_place_is_not_repeated():
    with pytest.raises(BenchleaseError, match=r"'KEY='$"):
        options.texts("env", {"KEY=hunter2": ""})


def test_only_a_whole_file_with_the_seal_counts():
    content = plan.sealed({"rules": []}, "seal")
    assert plan.unsealed(content, "seal") == {"rules": []}
    assert [plan.unsealed(content[:length], "seal") for length in range(len(content))] == [None] * len(content)
    assert plan.unsealed(content, "sea") is None


def test_an_endless_download_ends():
    assert archive.only_file(iter(lambda: bytes(1 << 20), None)) == b""
    assert archive.only_file([archive.packed({"name": b"content"}, {})]) == b"content"
