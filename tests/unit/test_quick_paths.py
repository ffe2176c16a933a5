"""What stands in for argparse and json, to start faster, agrees with them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils._benchlease import quick_json
from plugins.module_utils._benchlease.cli import arguments, usage
from plugins.module_utils._benchlease.cli.verbs import EVERYWHERE, VERBS, spellings

VALUES = ["kv260", "a b", "", "7", "-1", "1.5", "10m", "2G", "HTML", "never", "a=b", "-", "-it", "--help=x"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@st.composite
def command_lines(draw):
    name = draw(st.sampled_from(sorted(VERBS)))
    options = st.sampled_from([x for key in (*VERBS[name].takes, *EVERYWHERE) if key[0] == "-" for x in spellings(key)])
    values = st.sampled_from(VALUES)
    parts = st.tuples(values) | st.tuples(options) | st.tuples(options, values)
    joined = st.tuples(st.tuples(options, values).map("=".join))
    return name, [word for part in draw(st.lists(parts | joined, max_size=4)) for word in part]


@settings(derandomize=True, deadline=None, max_examples=250, database=None)
@given(command_lines())
def test_a_plain_command_line_means_what_argparse_says(line):
    name, words = line
    try:
        values = arguments.plain(name, words)
    except LookupError, ValueError:
        return
    assert values == vars(usage.parser(name).parse_intermixed_args(words))


def test_the_usual_command_lines_are_plain():
    assert arguments.plain("run", ["kv260", "--timeout", "10m", "--host=a", "--wait"])["timeout"] == 600


@settings(derandomize=True, deadline=None, database=None)
@given(JSON)
def test_quick_json_reads_and_writes_as_json_does(value):
    assert (text := quick_json.dumps(value)) == json.dumps(value)
    assert quick_json.loads(f"{text}\n".encode()) == json.loads(text)


@pytest.mark.parametrize("text", [b"", b"{", b'{"a": }', b"1 2", b'"\xff"', b"[1,]"])
def test_quick_json_refuses_what_is_not_json(text):
    with pytest.raises(ValueError):
        quick_json.loads(text)
