"""Which variables a role takes for slips of its own."""

import pytest

from plugins.filter.misspelled_variables import misspelled_variables
from plugins.module_utils._benchlease.config.settings import DEFAULTS

PREFIX = "lease_confine_"
VARIABLES = [PREFIX + option for option in DEFAULTS]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lease_confine_target", "targets"),
        ("lease_confine_taregts", "targets"),
        ("Lease_Confine_Targets", "targets"),
        ("lease_confine_targets_", "targets"),
        ("lease_confine_user", "users"),
        ("lease_confine_admitable_units", "admittable_units"),
        ("lease_confine_maxduration", "max_duration"),
        ("lease_config_targets", "targets"),
        ("leaseconfine_users", "users"),
        ("benchlease_confine_admins", "admins"),
    ],
)
def test_a_near_miss_is_named_with_what_was_meant(typed, meant):
    (sentence,) = misspelled_variables([*VARIABLES, typed], PREFIX, VARIABLES)
    assert sentence == f"The role has no variable {typed}. Did you mean {PREFIX}{meant}?"


def test_a_users_own_variables_are_not():
    own = ["result", "may_install", "lacks_a_package", "misspelled", "targets_lab", "users_2", "extra_users", "boards"]
    others = ["release_targets", "dhcp_lease_max_duration", "benchlease_sandboxes", "lease_users"]
    assert misspelled_variables([*(PREFIX + name for name in own), *others], PREFIX, VARIABLES) == []
