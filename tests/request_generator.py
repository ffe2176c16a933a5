"""Lines for a keeper: requests that are valid but for a few fields, so that most get past the first check."""

import json

from hypothesis import strategies as st

from plugins.module_utils._benchlease.keeper.handlers import BY_VERB
from plugins.module_utils._benchlease.protocol.lines import VERSION

WORDS = ["", "kv260", "ARTY", "cable1", "zynqmp", "unit", "container", "login", "docker", "ssh", "0" * 32, "a" * 64]
TEXT = st.sampled_from(WORDS) | st.text(st.characters(), max_size=210)
NUMBER = st.sampled_from([0, 1, 2]) | st.integers(-200, 200) | st.integers()
JUNK = st.recursive(
    st.none() | st.floats() | TEXT | NUMBER, lambda x: st.lists(x) | st.dictionaries(TEXT, x), max_leaves=4
)
BY_TYPE = {str: TEXT, int: NUMBER, bool: st.booleans(), tuple: st.lists(TEXT, max_size=3)}
FIELDS = {name: BY_TYPE[type(default)] for kind in BY_VERB.values() for name, default in kind.defaults().items()}
CHANGES = st.sampled_from(sorted(FIELDS)).flatmap(lambda n: st.tuples(st.just(n), FIELDS[n] | FIELDS[n] | JUNK))
REQUESTS = st.builds(
    lambda verb, targets, changes: (
        b"%s %s" % (verb, json.dumps({"protocol": VERSION, **targets, **dict(changes)}).encode())
    ),
    st.sampled_from(sorted(BY_VERB)),
    st.sampled_from([{}, {"targets": ["arty"], "token": "1" * 32}, {"targets": ["kv260"]}]),
    st.lists(CHANGES, max_size=4),
)
DAMAGED = st.builds(lambda data, at, junk: data[:at] + junk + data[at + 1 :], REQUESTS, st.integers(0, 80), st.binary())
LINES = (REQUESTS | REQUESTS | REQUESTS | DAMAGED).map(lambda line: line.replace(b"\n", b""))
