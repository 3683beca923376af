"""Tests of text: one of a few choices, how it starts or ends, and the words in a command or a query."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

from django.utils.text import get_text_list

from memory.search.bm25 import terms
from mpr_client._engine.shell import parse_commands
from reflection.conditions.call_sets import CallSet, union
from reflection.conditions.field_names import identifies
from reflection.conditions.values import literal
from reflection.synthesis.atoms import Atom, Family, as_call_tests
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.mentions import NAME_CREDIT, Credit, Mentions, merged
from reflection.synthesis.programs import operand
from reflection.synthesis.terms import MAX_CHOICES, Origin, Term

MAX_AFFIXES = 40
MAX_NAMED = 9
MAX_UNNAMED = 5
MAX_CHARACTERS = 2000
MEMBER_COST = 1.6
"""For each further value or word in a list."""
UNNAMED_COST = 2.5
CODE_CREDIT = 3.3
"""For a flag, or a word in capitals: people write those to quote them."""

WORD = re.compile(r"(?<![\w-])--?[A-Za-z][A-Za-z-]*(?![\w-])|\b[A-Za-z][A-Za-z_]+\b", re.ASCII)
_PREFIX = re.compile(r"[^\d@]*?[^\W\d_][/:_. -]+")
_SUFFIX = re.compile(r"(@[^@\s]+|\.[A-Za-z]{1,8})$")
_FRAGMENT = re.compile(r"(?=.*[A-Za-z]{2})(?=.*[/.@*~])(?!-|.*\w@)\D+")
_TESTS = {
    "startsWith": (str.startswith, "start with"),
    "endsWith": (str.endswith, "end with"),
    "contains": (str.__contains__, "contain"),
}
_LONG_NUMBER = re.compile(r"(?<![\w-])\d[\d -]{7,}\d(?![\w-])")


Lines = dict[str, list[list[str]]]
"""The commands of each text that is a shell line."""


class Word(NamedTuple):
    text: str
    pattern: str
    credit: Credit

    @property
    def is_flag(self) -> bool:
        return self.text.startswith("-")


class Texts:
    def __init__(self, evidence: LabelledCases, mentions: Mentions) -> None:
        self._evidence, self._mentions = evidence, mentions
        self._wrong, self._right = evidence.wrong, evidence.right

    def with_quote_credit(self, term: Term) -> Term:
        """The term, with credit where the lesson quotes its value in the faulted call."""
        weight = 0.7 if identifies(term.name) else 1.6
        values = [value for value in term.values_in(self._evidence.faulted) if len(value) < 40]
        quoted = [
            value for value in values if re.search(rf"(?<!\w){re.escape(value)}(?!\w)", self._mentions.text, re.I)
        ]
        credits = [self._mentions.of_value(value, weight) or {value: weight} for value in quoted if terms(value)]
        return replace(term, credit=merged(term.credit, *credits))

    def on_flag(self, term: Term) -> Iterator[Atom]:
        phrases = {True: (term.cel, f"{term.words} is true"), False: (f"!{term.cel}", f"{term.words} is false")}
        for wanted in (True, False):
            atom = Atom(Family.CHOICE, *phrases[wanted], term.column.get(wanted, 0), 0.5, term.credit)
            yield from as_call_tests(term, atom, term.column.get(not wanted, 0), phrases[not wanted])

    def on_text(self, term: Term) -> Iterator[Atom]:
        texts = list(term.column)
        is_prose = any(len(text) > 40 or len(text.split()) > 3 for text in texts)
        if term.origin is not Origin.USER:
            if not is_prose:
                yield from self._choices(term)
            if len(texts) > 3 or is_prose:
                yield from self._affixes(term)
                yield from self._fragments(term)
        has_words = is_prose or (len(texts) > 3 and any(re.search(r"[\s/]", text) for text in texts))
        if has_words and not (identifies(term.name) and term.origin is not Origin.ARGS):
            yield from self._words(term)

    def _recurs(self, calls: CallSet, episodes: int) -> bool:
        """Whether the calls span several episodes. Text from only one may be a name, which no rule may quote."""
        return self._evidence.episodes.count(calls & self._evidence.recorded) >= episodes

    def _choices(self, term: Term) -> Iterator[Atom]:
        is_closed = len(term.column) <= MAX_CHOICES and 2 * len(term.column) <= max(6, term.known.bit_count())
        values = list(dict.fromkeys([*term.column, *term.declared]))
        if identifies(term.name):
            values = [v for v in values if is_closed and "@" not in v and self._recurs(term.column.get(v, 0), 3)]
        named = {value: credit for value in values if (credit := self._mentions.of_value(value))}
        if is_closed and not identifies(term.name):
            recorded = {token for credit in named.values() for token in credit}
            for token in self._mentions.listed_with(named):
                if token.isalpha() and recorded.isdisjoint(terms(token)):
                    value = token.upper() if all(map(str.isupper, values)) else token.lower()
                    named[value] = self._mentions.of_value(token, MEMBER_COST + 0.3)
        else:
            values = list(named)
        best = sorted(named, key=lambda value: -sum(named[value].values()))[:MAX_NAMED]
        sets = [frozenset(chosen) for size in (1, 2, 3, 4) for chosen in combinations(best, size)]
        sets += [frozenset([value]) for value in values]
        for calls in (self._right, self._evidence.allowed, self._wrong):
            met = frozenset(term.values_in(calls)).intersection(values)
            others = [value for value in values if value not in met]
            sets += [met, met - set(term.values_in(self._evidence.denied)), *(met | {value} for value in others)]
        for chosen in filter(None, dict.fromkeys(sets)):
            texts = sorted(map(literal, chosen))
            either = get_text_list(texts, "or")
            among = f"{term.cel} in [{', '.join(texts)}]"
            is_in = among if texts[1:] else f"{term.cel} == {texts[0]}", f"{term.words} is {either}"
            is_out = f"!({among})" if texts[1:] else f"{term.cel} != {texts[0]}", f"{term.words} is not {either}"
            cost = (
                0.7 + MEMBER_COST * (len(chosen) - 1) + 0.5 * len(chosen - named.keys()) + 2.5 * identifies(term.name)
            )
            credit = merged(term.credit, *(named.get(value, {}) for value in chosen))
            inside = union(term.column.get(value, 0) for value in chosen)
            outside = union(calls for value, calls in term.column.items() if value not in chosen)
            # A list of what is allowed also stops the values that nobody has thought of.
            yield from as_call_tests(term, Atom(Family.CHOICE, *is_in, inside, cost, credit), outside, is_out)
            yield from as_call_tests(term, Atom(Family.CHOICE, *is_out, outside, cost + 0.2, credit), inside, is_in)

    def _affixes(self, term: Term) -> Iterator[Atom]:
        """Tests for the prefixes, suffixes and phrases that recur in the recorded texts."""
        affixes = Counter(affix for text in term.column for affix in _affixes_of(text, term))
        for (function, affix), count in affixes.most_common(MAX_AFFIXES):
            matching = {text for text in term.column if _TESTS[function][0](text, affix)}
            credit = self._mentions.of_value(affix)
            needed = (2 if identifies(term.name) else 0) if credit else 3
            is_common = credit or count > 1 or " " in min(matching)
            if is_common and self._recurs(term.where(matching.__contains__), needed):
                cost = 1.0 + 0.5 * (function == "contains") + 0.7 * (not credit)
                # Ids come in a few kinds. Many different starts are parts of names.
                cost += 3.0 * (identifies(term.name) and function == "startsWith" and len(affixes) > 6)
                cel, words = f"{term.cel}.{function}({literal(affix)})", f"{_TESTS[function][1]} {literal(affix)}"
                yield from self._both_ways(term, cel, words, matching, cost, credit)

    def _fragments(self, term: Term) -> Iterator[Atom]:
        """Tests for the paths, domains and extensions that the lesson spells out, alone or as it lists them."""
        written = {token: token.strip("*") for token in self._mentions.tokens if _FRAGMENT.fullmatch(token)}
        for token, fragment in written.items():
            having = [text for text in term.column if fragment in text]
            if not having:
                continue
            # A folder ends at its slash, and a domain starts at its sign.
            start = "@" * all(f"@{fragment}" in text for text in having)
            end = "/" * all(f"{fragment}/" in text for text in having)
            others = [other for other in self._mentions.listed_with([token]) if other in written and other != token]
            for tokens in [[token], *([sorted([token, *others])] if others else [])]:
                texts = [f"{start}{written[each].removeprefix(start).removesuffix(end)}{end}" for each in tokens]
                credit = merged(*(self._mentions.of_value(each) | {each: MEMBER_COST} for each in tokens))
                for function, (test, verb) in _TESTS.items():
                    if matching := {text for text in term.column if any(test(text, each) for each in texts)}:
                        cel = " || ".join(f"{term.cel}.{function}({literal(each)})" for each in texts)
                        cost = 1.0 + 0.7 * (function == "contains") + MEMBER_COST * (len(texts) - 1)
                        words = f"{verb} {get_text_list([*map(literal, texts)], 'or')}"
                        yield from self._both_ways(term, cel, words, matching, cost, credit)

    def _words(self, term: Term) -> Iterator[Atom]:
        named, unnamed = self._vocabulary(term)
        lists = [{token.lower() for token in self._mentions.listed_with([word.text])} for word in named]
        matching = {word.pattern: _matching(term, _pattern([word])) for word in named + unnamed}
        wrong, lines = set(term.values_in(self._wrong)), _shell_lines(term)
        programs = [word for word in named if any(text.startswith(f"{word.text} ") for text in wrong)]
        sets = [chosen for size in (1, 2, 3) for chosen in combinations(named, size)]
        sets += [(*chosen, word) for chosen in [(), *sets] for word in unnamed if len(chosen) < 3]
        sets += [tuple(w for w in named if w.text.lower() in each and "*" not in w.pattern) for each in lists]
        sets += [tuple(w for w in named + unnamed if w.is_flag)]
        for chosen in {tuple(word.pattern for word in chosen): chosen for chosen in sets if chosen}.values():
            texts = [word.text for word in chosen]
            if len({word.is_flag for word in chosen}) > 1 or len({text.lower() for text in texts}) < len(texts):
                continue
            is_list = chosen[0].is_flag or any(each.issuperset(map(str.lower, texts)) for each in lists)
            # Words that nothing groups stand together only if each is needed to stop a wrong call.
            hits = Counter(text for word in chosen for text in wrong & matching[word.pattern])
            is_needed = all(any(hits[text] == 1 for text in wrong & matching[word.pattern]) for word in chosen)
            if chosen[1:] and not (is_list or is_needed or all(map(str.isupper, texts))):
                continue
            cost = 1.0 + (MEMBER_COST if is_list else 2.5 * MEMBER_COST) * (len(chosen) - 1)
            cost += sum(UNNAMED_COST * (0.4 if word.is_flag else 1) * (not word.credit) for word in chosen)
            cost += sum(0.5 * word.pattern.endswith("*") for word in chosen)
            credit = merged(*(word.credit for word in chosen))
            pattern, listed = _pattern(list(chosen)), get_text_list([*map(literal, texts)], "or")
            found = set().union(*(matching[word.pattern] for word in chosen))
            yield from self._pattern_atoms(term, pattern, f"contain {listed}", found, cost, credit)
            if chosen[0].is_flag:
                yield from self._commands(term, lines, named, pattern, listed, cost, credit)
                continue
            others = [word for word in programs if word.text.islower() and word.text.split()[0] not in " ".join(texts)]
            yield from self._commands(term, lines, others, pattern, listed, cost + 1.0, credit)
            if 2 * len(leading := _matching(term, first := pattern.replace(r"\b", r"^\s*", 1))) > len(found):
                yield from self._pattern_atoms(term, first, f"start with {listed}", leading, cost + 0.7, credit)
        for shape in {_shape(found) for text in term.values_in(self._wrong) for found in _LONG_NUMBER.findall(text)}:
            credit = self._mentions.of_cue("number digits", 1.6)
            words = "contain such a long number"
            yield from self._pattern_atoms(term, shape, words, _matching(term, shape), 1.0, credit)

    def _commands(
        self, term: Term, lines: Lines, named: list[Word], flags: str, listed: str, cost: float, credit: Credit
    ) -> Iterator[Atom]:
        """Tests that a named command is run with one of these flags.

        They use the shell's parser. A regular expression stands in where the text is no shell line, or where a wrong
        call has the command in quotes, as for `ssh`.
        """
        flags = flags.removeprefix(r"(^|\s)").removeprefix(r"(?i)\b")
        one_word = "^" + flags.replace(r"([^\w-]|$)", "(=|$)")
        is_flag = re.compile(one_word, re.ASCII).search
        for word in [word for word in named if not word.is_flag and "*" not in word.pattern]:
            pattern = rf"\b{word.pattern}\b[^;&|]*\s{flags}"
            if not (found := _matching(term, pattern)):
                continue
            words, both = f"run {literal(word.text)} with {listed}", merged(credit, word.credit)
            names = word.text.split()
            running = {
                text
                for text, commands in lines.items()
                if any(all(name in each for name in names) and any(map(is_flag, each)) for each in commands)
            }
            if running and found.intersection(term.values_in(self._wrong)) <= running:
                tests = [*(f"{literal(name)} in c" for name in names), f'c.exists(w, w.matches(r"{one_word}"))']
                cel = f"commands({term.cel}).exists(c, {' && '.join(tests)})"
                parsed = replace(term, values={bit: own for bit, own in term.values.items() if own[0] in lines})
                yield from self._both_ways(parsed, cel, words, running, cost + 0.7, both)
            else:
                yield from self._pattern_atoms(term, pattern, words, found, cost + 0.7, both)

    def _vocabulary(self, term: Term) -> tuple[list[Word], list[Word]]:
        """The words of the text that the lesson uses too, and a few that set wrong calls apart from right ones."""
        having: dict[str, CallSet] = {}
        for text, calls in term.column.items():
            for word in WORD.findall(text[:MAX_CHARACTERS]):
                key = word if word.startswith("-") else word.lower()
                having[key] = having.get(key, 0) | calls
        written = {token if token.startswith("-") else token.lower(): token for token in self._mentions.tokens}
        stems = set(terms(self._mentions.text))
        named: dict[str, Word] = {}
        for word in having:
            is_code = written.get(word, "").isupper() or (word in written and word.startswith("-"))
            credit = {word: CODE_CREDIT} if is_code else {}
            if not is_code and len(word.lstrip("-")) > 1 and (word in written or not re.search(r"\w[_-]\w", word)):
                credit = self._mentions.of_value(word) or ({word: 1.0} if word in written and len(word) > 4 else {})
            if credit:
                named[word] = Word(written.get(word, word), re.escape(word).replace(r"\-", "-"), credit)
        for word in list(named):
            forms = [form for form in (*having, *written) if form.isalpha() and terms(form) == terms(word) != []]
            if word.isalpha() and len(set(forms)) > 1 and len(root := _common_start(forms)) > 3:
                named[f"{root}*"] = named[word]._replace(pattern=rf"{root}\w*")
        for token in self._mentions.listed_with(word.text for word in named.values()):
            if WORD.fullmatch(token) and (key := token if token.startswith("-") else token.lower()) not in named:
                is_code = token.isupper() or key.startswith("-")
                named[key] = Word(token, key, {key: NAME_CREDIT if is_code else MEMBER_COST + 0.3})
        for text in term.values_in(self._wrong):
            for first, second in pairwise(WORD.findall(text[:MAX_CHARACTERS].lower())):
                phrase = f"{first} {second}"
                is_named = len(stems & set(terms(phrase))) == 2 and phrase in self._mentions.text.lower()
                if (first + second).isalpha() and is_named:
                    credit = self._mentions.of_value(phrase, 1.5 * NAME_CREDIT)
                    named[phrase] = Word(phrase, rf"{first}\s+{second}", credit)

        def contrast(word: str) -> float:
            calls, suspect = having.get(word, 0), self._evidence.everything & ~self._right
            share = (calls & self._right).bit_count() / max(1, self._right.bit_count())
            is_suspect_flag = word.startswith("-") and bool(calls & suspect)
            return abs(bool(calls & self._wrong) - share) + (0.5 - share) * is_suspect_flag

        def is_impersonal(word: str) -> bool:
            calls = having[word]
            is_name = any(re.search(rf"[a-z,] {word.title()}\b", text) for text in term.values_in(calls)[:5])
            return word.startswith("-") or (not is_name and self._recurs(calls, 2))

        best = sorted(named, key=lambda word: -sum(named[word].credit.values()) - contrast(word))[:MAX_NAMED]
        others = sorted((word for word in having if word not in named), key=lambda word: -contrast(word))
        unnamed = [Word(word, word, {}) for word in filter(is_impersonal, others[: 4 * MAX_UNNAMED])][:MAX_UNNAMED]
        if term.origin is Origin.USER:
            consent = self._mentions.of_cue("confirm consent agree explicit", NAME_CREDIT)
            unnamed = [word._replace(credit=consent) for word in unnamed]
        return [named[word] for word in best], unnamed

    def _pattern_atoms(
        self, term: Term, pattern: str, words: str, matching: set[str], cost: float, credit: Credit
    ) -> Iterator[Atom]:
        return self._both_ways(term, f'{term.cel}.matches(r"{pattern}")', words, matching, cost, credit)

    def _both_ways(
        self, term: Term, cel: str, words: str, matching: set[str], cost: float, credit: Credit
    ) -> Iterator[Atom]:
        verb, rest = words.split(" ", 1)
        has, lacks = (cel, f"{term.words} {verb}s {rest}"), (f"!{operand(cel)}", f"{term.words} does not {words}")
        inside, outside = term.where(matching.__contains__), term.where(lambda text: text not in matching)
        credit = merged(term.credit, credit)
        if inside:
            yield from as_call_tests(term, Atom(Family.WORDS, *has, inside, cost, credit, side=cel), outside, lacks)
        # Most comments retell the user's request, so its words are no ground to stop a call.
        if term.origin is not Origin.USER:
            yield from as_call_tests(term, Atom(Family.WORDS, *lacks, outside, cost, credit, side=cel), inside, has)


def _shell_lines(term: Term) -> Lines:
    """The texts of an argument that can be parsed, if some command among them has a flag."""
    if term.origin is not Origin.ARGS or term.loop:
        return {}
    lines = {text: commands for text in term.column if (commands := parse_commands(text)) is not None}
    words = (word for commands in lines.values() for command in commands for word in command)
    return lines if any(word.startswith("-") and WORD.match(word) for word in words) else {}


def _affixes_of(text: str, term: Term) -> Iterator[tuple[str, str]]:
    is_personal = identifies(term.name) and (" " in text or "@" in text)
    end = 0
    while not is_personal and " " not in text[:end] and (found := _PREFIX.match(text, end)) and found.end() < 60:
        end = found.end()
        yield "startsWith", text[:end].rstrip(": ") if text[:end].isupper() and text[end - 1] == " " else text[:end]
    if " " not in text and (found := _SUFFIX.search(text)):
        yield "endsWith", found[0]
    if term.origin is not Origin.ARGS and not identifies(term.name) and len(text) < 200:
        phrases = (phrase.strip() for phrase in re.split(r"[^A-Za-z ]+", text)[1:])
        yield from (("contains", phrase) for phrase in phrases if " " in phrase and phrase[1:].islower())


def _pattern(words: list[Word]) -> str:
    """A regular expression for any of the words. Only flags keep their case, since -d and -D differ."""
    either = "|".join(word.pattern for word in words)
    either = f"({either})" if words[1:] else either
    return rf"(^|\s){either}([^\w-]|$)" if words[0].is_flag else rf"(?i)\b{either}\b"


def _matching(term: Term, pattern: str) -> set[str]:
    return set(filter(re.compile(pattern, re.ASCII).search, term.column))


def _common_start(words: list[str]) -> str:
    return next(words[0][:size] for size in range(len(words[0]), -1, -1) if len({word[:size] for word in words}) == 1)


def _shape(number: str) -> str:
    groups = re.findall(r"\d+", number)
    groups = ["0000"] * 4 if len("".join(groups)) == 16 else groups
    return r"\b" + "[ -]?".join(rf"\d{{{len(group)}}}" for group in groups) + r"\b"
