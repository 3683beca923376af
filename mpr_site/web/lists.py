"""Search, filters, sorting and pages for any list, all held in the address. A value that makes no sense is ignored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest

from mpr_site.web.fields import Id
from mpr_site.web.forms import read_query
from mpr_site.web.search import Search, condition, terms_of

PAGE_SIZE = 30
LAST_PAGE = 100_000
COUNTED_UP_TO = 1000
SEARCH_CHARACTERS = 200
ALL = "all"

Rows = QuerySet[Any] | Sequence[Any]
Sorts = Mapping[str, tuple[str, Sequence[Any]]]
BY_AGE: Sorts = {"newest": ("Newest first", ["-pk"]), "oldest": ("Oldest first", ["pk"])}


@dataclass(frozen=True)
class Filter:
    """A menu that narrows a list. `where` is a field, or makes the condition for a value. `label` stands for all.

    Where `options` is None, only a link can set it, and to any value.
    """

    name: str
    label: str
    options: Iterable[tuple[Any, Any]] | None
    where: str | Callable[[str], Q] = ""
    default: str = ""

    @classmethod
    def of(cls, name: str, label: str, table: Mapping[str, tuple[str, Q]], default: str = "") -> "Filter":
        """A filter from a table that gives each value its label and its condition."""
        return cls(name, label, [(key, text) for key, (text, _) in table.items()], lambda key: table[key][1], default)

    def condition(self, value: str) -> Q:
        return self.where(value) if callable(self.where) else Q(**{self.where or self.name: value})


@dataclass(frozen=True)
class Menu:
    name: str
    options: dict[str, str]
    chosen: str


@dataclass
class Listing:
    """One page of a list, and what its bar and pager show."""

    rows: list[Any]
    number: int
    has_next: bool
    size: int
    total: str = ""
    query: str = ""
    menus: list[Menu] = field(default_factory=list)
    narrowed: bool = False

    @property
    def first(self) -> int:
        return (self.number - 1) * self.size + 1

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


class Choices:
    """The search, filters and sort that the address selects, among those that a list offers."""

    def __init__(self, request: HttpRequest, filters: Sequence[Filter] = (), sorts: Sorts = BY_AGE) -> None:
        self.request = request
        self.asked = read_query(request, "q", "sort", *(each.name for each in filters))
        self.query: str = self.asked["q"][:SEARCH_CHARACTERS]
        self.terms = terms_of(self.query)
        self.values: dict[str, str] = {}
        self.condition = Q()
        self.menus: list[Menu] = []
        for each in filters:
            offered = as_options([self.asked[each.name]]) if each.options is None else each.options
            options = {str(value): str(label) for value, label in offered}
            # The default comes first and has no value, so that it stays out of the address.
            if each.default:
                options = {"": options.pop(each.default), **options, ALL: each.label}
            else:
                options = {"": each.label, **options}
            chosen = self._choose(each.name, options)
            if (value := chosen or each.default) and not (each.default and value == ALL):
                self.values[each.name] = value
                self.condition &= each.condition(value)
        self.narrowed = bool(self.query) or any(menu.chosen for menu in self.menus)

        default, *others = sorts
        self.sort = self._choose("sort", {"": sorts[default][0], **{key: sorts[key][0] for key in others}}) or default
        self.ordering = sorts[self.sort][1]

    def narrow(self, rows: QuerySet[Any], search: Search) -> QuerySet[Any]:
        for term in self.terms:
            rows = rows.filter(condition(term, search))
        return rows.filter(self.condition).order_by(*self.ordering)

    def matches(self, *texts: str) -> bool:
        """Whether these texts match the search. For rows that are not in the database."""
        text = " ".join(texts).casefold()
        return all(word.casefold() in text for term in self.terms for word in term.split())

    def page_of(self, rows: Rows, *, total: int | None = None, size: int = PAGE_SIZE) -> Listing:
        listing = paged(self.request, rows, total=total, size=size)
        listing.query, listing.narrowed = self.query, self.narrowed
        listing.menus = [menu for menu in self.menus if len(menu.options) > 1]
        return listing

    def _choose(self, name: str, options: dict[str, str]) -> str:
        chosen: str = self.asked[name] if self.asked[name] in options else ""
        self.menus.append(Menu(name, options, chosen))
        return chosen


def listed(
    request: HttpRequest,
    rows: QuerySet[Any],
    *,
    search: Search,
    filters: Sequence[Filter] = (),
    sorts: Sorts = BY_AGE,
) -> Listing:
    choices = Choices(request, filters, sorts)
    return choices.page_of(choices.narrow(rows, search))


def paged(request: HttpRequest, rows: Rows, *, total: int | None = None, size: int = PAGE_SIZE) -> Listing:
    asked = read_query(request, "q", page=Id())
    number = min(asked["page"] or 1, LAST_PAGE)
    found = list(rows[(number - 1) * size : number * size + 1])
    if total is None and not isinstance(rows, QuerySet):
        total = len(rows)
    elif total is None and number == 1 and len(found) <= size and asked["q"]:
        # A search that finds little has read every row once already.
        total = len(found)
    shown_total = bounded_count(rows) if total is None and isinstance(rows, QuerySet) else f"{total:,}"
    return Listing(found[:size], number, len(found) > size, size, shown_total)


def bounded_count(rows: QuerySet[Any], *order: str) -> str:
    """The number of rows, counted only up to `COUNTED_UP_TO`, and then shown as 1,000+."""
    count = len(rows.order_by(*order).values_list("pk")[: COUNTED_UP_TO + 1])
    return f"{COUNTED_UP_TO:,}+" if count > COUNTED_UP_TO else f"{count:,}"


def count_in_state(jobs: QuerySet[Any], state: str) -> str:
    """A bounded count of jobs. Ordering them makes the database use the index on their state."""
    return bounded_count(jobs.filter(state=state), "due_at")


def as_options(values: Iterable[str]) -> list[tuple[str, str]]:
    """Options that are their own labels."""
    return [(value, value) for value in values if value]
