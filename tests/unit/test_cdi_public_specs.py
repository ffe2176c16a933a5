"""Other projects' spec files, with the answers of the CDI reference library."""

import json
import shutil
from pathlib import Path

import pytest

from plugins.module_utils._benchlease.cdi.resolve import resolve

SPECS = Path(__file__).parents[3] / "shared/cdi-specs"
if not SPECS.is_dir():
    pytest.skip("the public CDI specs aren't beside the checkout, in ../shared/cdi-specs", allow_module_level=True)


@pytest.mark.parametrize(
    ("name", "expected"),
    json.loads((SPECS / "expected.json").read_text()).items(),
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_real_spec(name, expected, tmp_path):
    shutil.copy(SPECS / "files" / name, tmp_path)
    listing = resolve({"spec_dirs": [str(tmp_path)]})
    assert (not listing["skipped_specs"]) == expected["valid"]
    assert len(listing["available"]) == expected.get("device_count", 0)
    for device, answer in expected.get("devices", {}).items():
        policy = {"accept_read_only": answer["rw_mounts"]}
        result = resolve({"spec_dirs": [str(tmp_path)], "cdi_devices": [device], "policy": policy})
        assert [node["path"] for node in result["device_nodes"]] == answer["device_nodes"]
        assert result["mounts"] == [{"path": path, "access": "ro"} for path in answer["mounts"]]
        assert result["additional_gids"] == answer["additional_gids"]


@pytest.mark.parametrize("case", json.loads((SPECS / "spellings.json").read_text()), ids=lambda case: case["case"])
def test_spelling(case, tmp_path):
    (tmp_path / f"spec{case['suffix']}").write_bytes(case["text"].encode())
    assert resolve({"spec_dirs": [str(tmp_path)]})["available"] == case["available"]
