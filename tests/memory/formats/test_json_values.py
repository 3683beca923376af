import json

import pytest

from memory.errors import RefusedError, TooLargeError
from memory.formats.json_values import parse_json


def test_json_keeps_nul_lone_surrogates_nan_and_large_integers():
    text = '["\\u0000", "\\ud800", NaN, 123456789012345678901234567890]'
    assert json.dumps(parse_json(text.encode())) == text


def test_broken_json_is_refused_with_its_line_and_column():
    with pytest.raises(RefusedError, match="line 2, column 7"):
        parse_json(b'{\n "a": oops}')


@pytest.mark.parametrize("depth", [65, 100_000])
def test_json_past_the_nesting_limit_is_too_large(depth):
    with pytest.raises(TooLargeError, match="64"):
        parse_json("[" * depth + "]" * depth)


def test_json_at_the_nesting_limit_is_read_and_brackets_in_text_do_not_count():
    assert parse_json("[" * 64 + json.dumps("[" * 100) + "]" * 64)
