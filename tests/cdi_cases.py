"""The cases in fixtures/cdi, for each interface that resolves devices."""

from pathlib import Path

import pytest
import yaml

FIXTURES = Path(__file__).parent / "fixtures/cdi"


class Case:
    def __init__(self, fields):
        self.fields = fields
        self.directory = FIXTURES / fields["fixture"]
        self.options = {
            "cdi_devices": [f"fixture.example/gpu={name}" for name in fields["devices"]],
            "policy": fields.get("policy", {}),
        }

    def __repr__(self):
        return "-".join([self.fields["fixture"], *self.fields["devices"], *self.options["policy"]])

    def check(self, result):
        """Of a resolver's result, or of a sandbox's."""
        assert result.get("code") == self.fields.get("code"), result
        if "code" in result:
            assert self.fields["cause"] in result["msg"]
            assert result["hint"]
            return
        nodes, mounts = self.fields.get("device_nodes", {}), self.fields.get("mounts", {})
        if "rules" in result:
            assert accesses(rule for rule in result["rules"] if rule["origin"].startswith("cdi:")) == nodes | mounts
        else:
            assert (accesses(result["device_nodes"]), accesses(result["mounts"])) == (nodes, mounts)
        assert result["additional_gids"] == self.fields.get("additional_gids", [])


def accesses(entries):
    return {entry["path"]: entry["access"] for entry in entries}


each_case = pytest.mark.parametrize(
    "case", list(map(Case, yaml.safe_load((FIXTURES / "cases.yml").read_text()))), ids=repr
)
