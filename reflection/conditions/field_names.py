"""What a field's name says about its values."""

from memory.tools.names import name_words

_KEY_WORDS = frozenset(
    {"code", "guid", "id", "identifier", "key", "no", "num", "number", "ref"} | {"reference", "sku", "uuid"}
)
_NAMING_WORDS = frozenset(
    {"account", "address", "assignee", "author", "by", "city", "company", "customer", "email"}
    | {"firstname", "host", "lastname", "login", "name", "nickname", "owner", "password", "path"}
    | {"phone", "postcode", "recipient", "secret", "sender", "street", "surname", "title", "token"}
    | {"url", "user", "username", "zip"}
)


def name_in_words(name: str) -> str:
    return " ".join(name_words(name)) or name


def singular(word: str) -> str:
    return word[:-1] if word.endswith("s") and not word.endswith(("ss", "us")) else word


def is_key(field: str) -> bool:
    """Whether a field holds the key of an object, as `ticket_id` and `partNumbers` do."""
    return _last_word(field) in _KEY_WORDS


def identifies(field: str) -> bool:
    """Whether a field's values identify a person or an object, so that no condition may quote them."""
    return is_key(field) or _last_word(field) in _NAMING_WORDS


def same_subject(one: str, other: str) -> bool:
    """Whether two fields name one kind of thing, as `new_part_ids` and `part_id` do."""
    shorter, longer = sorted(({singular(word) for word in name_words(name)} for name in (one, other)), key=len)
    return one == other or (len(shorter) > 1 and shorter <= longer)


def thing_keyed_by(field: str) -> str:
    """`ticket` for `ticket_id`."""
    words = name_words(field)
    return " ".join(words[:-1] if is_key(field) else words) or "object"


def _last_word(name: str) -> str:
    words = name_words(name)
    return singular(words[-1]) if words else ""
