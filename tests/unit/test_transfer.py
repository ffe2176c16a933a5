"""What a bench sends back for --fetch stays within what was asked for."""

import io
import tarfile

import pytest

from plugins.module_utils._benchlease.client import transfer
from plugins.module_utils._benchlease.errors import BenchleaseError


def archive(*members):
    """Each is a name, and then content or a link's type and target."""
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        for name, *rest in members:
            entry = tarfile.TarInfo(name)
            entry.mode = 0o6777
            if len(rest) == 2:
                entry.type, entry.linkname = rest
            else:
                entry.size = len(rest[0])
            tar.addfile(entry, io.BytesIO(rest[0]))
    return stream.getvalue()


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "here/out").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


def test_nothing_is_written_outside_the_named_path(here):
    (here / "out/old").symlink_to("..")
    outside = [(name, b"x") for name in ("../x", f"{here.parent}/x", "Makefile", "out/../x", "outer/x", "out/old/x")]
    special = [
        ("out/up", tarfile.SYMTYPE, ".."),
        ("out/hard", tarfile.LNKTYPE, "../x"),
        ("out/node", tarfile.CHRTYPE, ""),
    ]
    told = []
    transfer.unpack(
        io.BytesIO(archive(*outside, *special, ("out/up/x", b"x"), ("./out/log", b"x"))), ["out"], told.append
    )
    written = sorted(str(path.relative_to(here)) for path in here.parent.rglob("*") if path.is_file())
    assert (written, len(told)) == (["out/log", "out/up/x"], 9)
    assert not (here / "out/log").stat().st_mode & 0o6022


def test_a_file_that_is_cut_short_does_not_replace_the_old_one(here):
    (here / "out/log").write_text("old")
    with pytest.raises(BenchleaseError, match="cut short"):
        transfer.unpack(io.BytesIO(archive(("out/log", bytes(9000)))[:5000]), ["out"], print)
    assert [path.read_text() for path in (here / "out").iterdir()] == ["old"]
