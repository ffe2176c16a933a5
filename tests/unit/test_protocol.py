"""Whatever line a keeper is sent, it reads a typed request or refuses by name."""

import json

import pytest
from hypothesis import given, settings

from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.keeper.handlers import BY_VERB
from plugins.module_utils._benchlease.protocol import framing, lines, requests
from tests.faults import LONG
from tests.request_generator import LINES


@settings(max_examples=max(500, LONG), derandomize=not LONG, database=None, deadline=None)
@given(LINES)
def test_any_line(line):
    try:
        request, _ = lines.read_request(line, BY_VERB)
    except BenchleaseError as error:
        assert error.code in ("invalid_request", "not_installed")
    else:
        assert {name: type(x) for name, x in vars(request).items()} == {
            n: type(x) for n, x in request.defaults().items()
        }
        assert "\x1b" not in "".join(value for value in vars(request).values() if isinstance(value, str))


def test_a_repeat_is_the_same_request_with_its_age():
    sent = requests.Release(targets=["a b"], token="x" * 199 + "\n")
    request, age = lines.read_request(framing.repeated(lines.request_line(sent), 1.5), BY_VERB)
    assert (type(request), request.targets, request.token[-3:], age) == (requests.Release, ("a b",), "x\\n", 1.5)


@pytest.mark.parametrize(("answer", "behind"), [({"error": {}}, "the bench"), ({"protocol": 3}, "this command")])
def test_an_answer_of_another_version_says_which_to_upgrade(answer, behind):
    with pytest.raises(BenchleaseError) as raised:
        lines.read_answer(json.dumps(answer).encode())
    assert raised.value.hint.startswith(f"Upgrade {behind}")
