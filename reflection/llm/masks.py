"""Masks e-mail addresses, card numbers and keys in text that leaves the machine."""

import re

EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,100}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
DIGIT_GROUPS = re.compile(r"(?<!\d)(?=[\d .-]{13})\d{4,19}(?:[ .-]\d{1,15}){0,8}")
PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}KEY-----|\Z)", re.DOTALL)
KEY_BY_SHAPE = re.compile(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:
        (?:sk|pk|rk)[-_](?:live|test|proj|ant)[-_][\w-]{8,} | sk-[\w-]{16,}
      | (?:gh[pousr]|hf|mpr|gsk|whsec|npm)_(?=[\w-]{0,40}[A-Z\d])[\w-]{20,}
      | (?:github_pat_|glpat-|xox[abeprs]-|AIza|ya29\.)[\w-]{10,}
      | (?:AKIA|ASIA)[A-Z\d]{16}
      | eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE,
)
# The quotes may be escaped, since arguments are JSON text inside JSON.
KEY_BY_NAME = re.compile(
    r"""(?P<name>
        (?:api[ _-]?key|access[ _-]?key|private[ _-]?key|secret(?:[ _-]?key)?|token|password|passwd|passphrase|cv[vc])
        (?:\\*["']?\s{0,3}[:=]\s{0,3}|\ is\ (?=\S{0,60}\d))
      | \bBearer\ (?=\S{12}) | \bBasic\ (?=[A-Za-z]*[\d+/=])(?=\S{12})
    )(?:(?P<quote>\\*["'])[^"'\\\n]{1,500}|[^\s"'\\,;&}]{3,})""",
    re.VERBOSE | re.IGNORECASE,
)
URL_PASSWORD = re.compile(r"(://[^\s:/@]{1,100}:)[^\s/@]{1,200}(?=@)")
CARD_LENGTHS = range(13, 20)


def mask(text: str) -> str:
    text = PRIVATE_KEY.sub("[key]", text)
    text = URL_PASSWORD.sub(r"\1[key]", text)
    text = KEY_BY_NAME.sub(r"\g<name>\g<quote>[key]", text)
    text = KEY_BY_SHAPE.sub("[key]", text)
    if "@" in text or "%40" in text:
        text = EMAIL.sub("[e-mail]", text)
    return DIGIT_GROUPS.sub(lambda match: _without_cards(match[0]), text)


def _without_cards(groups: str) -> str:
    """A card number may have other numbers beside it, such as its expiry date."""
    spans = [group.span() for group in re.finditer(r"\d+", groups)]
    for start, _ in spans:
        for _, end in reversed(spans):
            if _is_card(groups[start:end]):
                return f"{groups[:start]}[card]{_without_cards(groups[end:])}"
    return groups


def _is_card(text: str) -> bool:
    """Four groups of four count even where the check digit is wrong, since people mistype."""
    digits = [int(character) for character in reversed(text) if character.isdecimal()]
    if len(digits) not in CARD_LENGTHS or not text[:4].isdecimal():
        return False
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return luhn % 10 == 0 or re.fullmatch(r"\d{4}([ -]\d{4}){3}", text) is not None
