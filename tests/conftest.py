import pytest

pytest.register_assert_rewrite("tests.cdi_cases", "tests.sandboxes")

from tests.sandboxes import nothing_is_left  # noqa: E402, F401
