"""Keeping a customer's data out of rules, which go to every agent and outlast the episode."""

import re
from itertools import pairwise

from reflection.lessons.words import term_of
from reflection.llm import masks
from reflection.reflectors.cases import Case

IDENTIFIER = re.compile(r"#?(?<![\w$€£.,])(?=[\w-]{0,60}\d)\w[\w-]{3,60}|#\d+")
NUMBER_WITH_UNIT = re.compile(r"\d{1,4}(?:-?[a-z]{1,10})+|\d{1,4}(?:-\d{1,4})?")
DATE = re.compile(r"\d{4}-\d\d-\d\d")
QUOTATION = re.compile(r"[\"“]([^\"“”]{10,500})[\"”]|(?<!\w)['‘]([^'‘’]{10,500})['’](?!\w)")


def without_personal_data(instruction: str, case: Case) -> str:
    """The instruction with secrets and a customer's details masked. Its hosts, commands and suppliers stay."""
    episode = f"{case.user_text} {case.calls_text}"
    pieces = re.split(f"({masks.EMAIL.pattern})", instruction)
    public_addresses = {each for each in pieces[1::2] if each not in episode or each in case.written_policy}
    masked = "".join(each if each in public_addresses else masks.mask(each) for each in pieces)
    return _without(case.personal_values, masked, case)


def caution_for(draft: str, case: Case) -> str:
    """A warning for the reviewer if an unmasked draft may repeat details of the episode, or ""."""
    is_private = without_customer_data(draft, case) != draft
    return "The draft may repeat a name, an id or other details of the episode." if is_private else ""


def without_customer_data(text: str, case: Case) -> str:
    """A comment or an error with the episode's names, ids, dates and quotations masked. Other numbers stay."""
    text = masks.mask(text)
    said, calls = case.user_text, case.calls_text
    text = _without(case.personal_values | _repeated_details(text, f"{said} {calls}", case.written_policy), text, case)
    known = " ".join([*case.tools, *(path for tool in case.tools.values() for path in tool.argument_fields)])

    def hide(match: re.Match[str]) -> str:
        token = match[0]
        if token in known or NUMBER_WITH_UNIT.fullmatch(token):
            return token
        is_id = f'"{token}"' in calls if token.isdecimal() else token[0] == "#" or token in said or token in calls
        return ("[date]" if DATE.match(token) else "[id]") if is_id else token

    codes = {code for code in re.findall(r"\b[A-Z]{6}\b", text) if f'"{code}"' in calls and code in said}
    for code in codes:
        text = text.replace(code, "[id]")
    return IDENTIFIER.sub(hide, text)


def _without(values: set[str], text: str, case: Case) -> str:
    for value in sorted(values, key=len, reverse=True):
        if value in text and not re.search(rf"(?<!\w){re.escape(value)}(?!\w)", case.written_policy):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "[customer detail]", text)
    return re.sub(r"\[customer detail\](?: \[customer detail\])+", "[customer detail]", text)


def _repeated_details(text: str, episode: str, policy: str) -> set[str]:
    """The names and quotations that the text repeats from the episode, except for those in the written policy."""
    pairs = pairwise(re.finditer(r"[^\W\d_]+", text))
    names = {
        text[a.start() : b.end()] for a, b in pairs if a[0].istitle() and b[0].istitle() and b.start() == a.end() + 1
    }
    quoted = {(match[1] or match[2]).rstrip(".,!?") for match in QUOTATION.finditer(text)}
    policy = policy.lower()
    quoted = {each for each in quoted if len(each.split()) > 2 and each.lower() in episode.lower()}
    names = {each for each in names if each in episode and all(map(term_of, each.lower().split()))}
    # Each word of a name goes, since the pairs of a long one overlap.
    words = {word for name in names if name.lower() not in policy for word in name.split()}
    return words | {each for each in quoted if each.lower() not in policy}
