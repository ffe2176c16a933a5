import pytest

pytest.register_assert_rewrite(
    "tests.cdi_cases", "tests.sandboxes", "tests.leases", "tests.rules", "tests.manual", "tests.fleets"
)

from tests.fleets import fleet, rolled_out  # noqa: E402, F401
from tests.leases import lease_bench, no_lease_is_left  # noqa: E402, F401
from tests.sandboxes import nothing_is_left  # noqa: E402, F401
