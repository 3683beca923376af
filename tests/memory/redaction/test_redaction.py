import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.redaction.patterns import ascii_parts
from memory.redaction.values import Redactor

GONE = "[redacted 1]"


@pytest.mark.parametrize(
    ("text", "stored", "left"),
    [
        ("Mia Li", "task mia_li_3668", f"task {GONE}_3668"),
        ("José Núñez", "JOSÉ\n   NÚÑEZ", GONE),
        ("José", unicodedata.normalize("NFD", "to José."), f"to {GONE}."),
        ("José", r"cut short: {\"to\": \"x\\nJos\\u00E9", rf"cut short: {{\"to\": \"x\\n{GONE}"),
        ("O'Hara", "o’hara's", f"{GONE}'s"),
        ("(415) 555-0134", "(415) 555 0134 or +14155550134", f"{GONE} or +1{GONE}"),
        ("1987-03-09", r"1987\/03\/09", GONE),
        ("王芳", "我是王芳。", f"我是{GONE}。"),
        ("Иван", "ИВАН", GONE),
        ("Ann", "Ann cannot plan Année", f"{GONE} cannot plan Année"),
        ("94107", "94107, not 941070", f"{GONE}, not 941070"),
        ("a*b[c", "a*b[c aab", f"{GONE} aab"),
        ("94107", '{"zip": 94107, "n": 1}', f'{{"zip": "{GONE}", "n": 1}}'),
        ("12345678", "12345678" + "a" * 56, "12345678" + "a" * 56),
        ("100", "[redacted 100]", "[redacted 100]"),
    ],
)
def test_text_is_found_however_it_was_spelt(text, stored, left):
    assert Redactor([text]).replace(stored) == left
    assert all(part.lower() in stored.lower() for part in ascii_parts(text))


def test_keys_and_numbers_are_replaced_only_in_an_agents_data():
    value = {"field": 94107, "tree": ["field", "a", ["list", 94107]], "args": {"field": 94107}}

    replaced = Redactor(["94107", "Field"]).replace(value)

    assert replaced == {"field": 94107, "tree": ["field", "a", ["list", GONE]], "args": {"[redacted 2]": GONE}}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text("aZ9 \u00a0.,-/\\\"'’&<[{*éßİ\u0301\uf900Ж王😀", max_size=12), st.integers(0, 3), st.booleans())
def test_text_goes_from_json_that_is_quoted_in_json(middle, depth, is_cut):
    text = f"Xq{middle}Zj"
    stored = f"Ask {text} now."
    for _ in range(depth):
        stored = json.dumps({"said": stored})

    replaced = Redactor([text]).replace(stored[:-1] if is_cut else stored)

    assert f"Ask {GONE} now" in replaced
