"""Turning a list's search into a condition. Rows are found by what the page shows of them."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from django.db.models import Q

from memory.episodes.symptoms import Kind
from memory.models import Project
from memory.search.episode_index import find_episodes
from memory.text import any_case_pattern
from mpr_site.web.fields import ID_PATTERN

MOST_TERMS = 8
MOST_CANDIDATES = 900
# A noun stays with its number, as in "Task 41".
TERM = re.compile(r"[^\W\d]+\s+#?\d+(?=,?(?:\s|$))|\S+")
NOTHING = Q(pk__in=[])
EPISODE_NUMBERS = {"task": "task", "trial": "trial", "episode": "pk"}

Matcher = Callable[[str], Q]
Search = Sequence[str | Matcher]
"""Where a term may be found: in a text field, in "pk" (a number, with or without #), or by a matcher."""


def terms_of(query: str) -> list[str]:
    terms = (" ".join(term.split()).strip(",·") for term in TERM.findall(query))
    return [term for term in terms if term][:MOST_TERMS]


def condition(term: str, search: Search) -> Q:
    """Matches rows that hold the entire term, or else each of its words."""
    found = reduce(or_, (_matcher(each)(term) for each in search))
    words = term.split()
    return found | reduce(and_, (condition(word, search) for word in words)) if len(words) > 1 else found


def containing(field: str) -> Matcher:
    def match(term: str) -> Q:
        # LIKE is much the quicker, and serves where neither case nor JSON's escapes can get in its way.
        is_plain = json.dumps(term) == f'"{term}"'
        lookup, value = ("icontains", term) if is_plain else ("regex", any_case_pattern(term))
        return Q(**{f"{field}__{lookup}": value})

    return match


def by_id(field: str) -> Matcher:
    """Matches "12" and "#12"."""
    return lambda term: _equal(field, term)


def numbered(noun: str, field: str) -> Matcher:
    """Matches "rule 12", for the noun "rule"."""

    def match(term: str) -> Q:
        word, _, number = term.partition(" ")
        return _equal(field, number) if word.casefold() == noun else NOTHING

    return match


def labelled(field: str, options: Iterable[tuple[Any, Any]]) -> Matcher:
    """Matches the label that stands for a field's value."""
    labels = {value: str(label).casefold() for value, label in options}
    return lambda term: Q(**{f"{field}__in": [value for value, label in labels.items() if term.casefold() in label]})


def episode_name(path: str = "") -> Search:
    """Matches "Task 41, trial 2" and "Episode 12". `path` leads to the episode, as "episode__" does."""
    return [f"{path}task", *(numbered(noun, path + field) for noun, field in EPISODE_NUMBERS.items())]


SYMPTOM: Search = ["symptom", "symptom_tool", labelled("symptom", Kind.choices)]


def indexed_episodes(project: Project, terms: Sequence[str], traits: Search = ()) -> Q:
    """Limit a search to the episodes that the text index finds. `traits` are the searched fields that tallies hold.

    If it finds many, there is no limit, since a page is then filled sooner by reading the episodes in order.
    """
    # A term with a number may name episodes that lack its words, so it is tried by itself.
    groups = [[term for term in terms if " " not in term], *([term] for term in terms if " " in term)]
    for group in groups:
        words = [word for term in group for word in term.split()]
        in_text = [word for word in words if not (traits and project.tallies.filter(condition(word, traits)).exists())]
        if not in_text:
            continue
        ids = find_episodes(project, in_text, limit=MOST_CANDIDATES + 1)
        by_number = [_equal("pk", word) for word in in_text]
        by_name = [numbered(noun, field)(term) for term in group for noun, field in EPISODE_NUMBERS.items()]
        for named in (*by_number, *by_name):
            ids += project.episodes.filter(named).values_list("pk", flat=True)[: MOST_CANDIDATES + 1]
        if len(ids) <= MOST_CANDIDATES:
            return Q(pk__in=ids)
    return Q()


def _matcher(where: str | Matcher) -> Matcher:
    if callable(where):
        return where
    return by_id(where) if where == "pk" else containing(where)


def _equal(field: str, text: str) -> Q:
    number = text.removeprefix("#")
    return Q(**{field: int(number)}) if re.fullmatch(ID_PATTERN, number) else NOTHING
