"""The pattern that finds a text, however it was spelt when it was stored."""

import re
import unicodedata

# A shorter text is found only as a whole word, or "Ann" would be cut out of "cannot".
LONG = 8

SEPARATOR = r"[\s._,/()+\-\u2010-\u2015]"
ESCAPE = r"\\{1,8}"
"""JSON doubles its backslashes each time that it is quoted in more JSON."""
GAP = rf"(?:{SEPARATOR}|{ESCAPE}(?:[nrt/]|u00a0|u201[0-5]))"
LATIN_LETTER = r"[a-z\u00c0-\u024f]"
APOSTROPHES = "'’"


def words_of(text: str) -> list[str]:
    return [word for word in re.split(SEPARATOR, text) if word]


def pattern_of(text: str) -> str:
    """With `re.IGNORECASE`, it finds the text in any case, with other separators, decomposed, or escaped for JSON."""
    return "|".join(map(_pattern_of_form, dict.fromkeys([text, unicodedata.normalize("NFC", text)])))


def ascii_parts(text: str) -> list[str]:
    """Runs of letters or digits that every spelling holds as they are, for a database to search by. Longest first."""
    return sorted(re.findall("[A-Za-z0-9]+", unicodedata.normalize("NFC", text)), key=len, reverse=True)


def _pattern_of_form(text: str) -> str:
    words = words_of(text)
    letters = "".join(words)
    is_long = len(letters) >= LONG
    body = f"{GAP}{{{0 if is_long else 1},12}}".join("".join(map(_spellings, word)) for word in words)
    if not is_long:
        if before := _kind_of(letters[0]):
            body = rf"(?:(?<!{before})|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}})){body}"
        if after := _kind_of(letters[-1]):
            body = f"{body}(?!{after})"
    return f"{re.escape(text[0])}?{body}" if text[0] in "(+" else body


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    alike = APOSTROPHES if character in APOSTROPHES else (character, character.lower(), character.upper())
    forms = {unicodedata.normalize(form, each) for each in alike for form in ("NFC", "NFD")} | {character}
    return f"(?:{'|'.join(''.join(map(_plain_or_escaped, form)) for form in sorted(forms))})"


def _plain_or_escaped(character: str) -> str:
    units = re.findall("....", character.encode("utf-16-be").hex())
    plain = rf"\\{{0,8}}{re.escape(character)}" if character in "\"'\\" else re.escape(character)
    return f"(?:{plain}|{''.join(f'{ESCAPE}u{unit}' for unit in units)})"


def _kind_of(character: str) -> str | None:
    """The class of characters that would continue a word after this one. None in scripts that may use no spaces."""
    return next((kind for kind in (r"\d", LATIN_LETTER) if re.match(kind, character, re.IGNORECASE)), None)
