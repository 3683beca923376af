"""Enumerates the atoms for a lesson, by the type of each term."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations

from reflection.conditions.call_sets import union
from reflection.conditions.field_names import name_in_words
from reflection.conditions.values import literal
from reflection.synthesis import relations
from reflection.synthesis.atoms import Atom, Family, as_call_tests, with_prior_costs
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.limits import Limits
from reflection.synthesis.mentions import Credit, Mentions, merged, quote_key
from reflection.synthesis.terms import MAX_CHOICES, DataType, Origin, Term, clock_text
from reflection.synthesis.texts import Texts
from reflection.synthesis.vocabulary import Vocabulary

MAX_TERMS = 150
MAX_TIMES = 8
MAX_RETRIES = 10
UNKNOWN_COST = 2.0
"""For a test that stops the faulted call only because a value is missing."""
CONSTANT_COST = 1.0
"""For a test that comes out the same for every recorded call."""
QUOTED_NUMBER_SHARE = 0.3


class Grammar:
    def __init__(self, evidence: LabelledCases, mentions: Mentions, vocabulary: Vocabulary) -> None:
        self._evidence, self._mentions, self._vocabulary = evidence, mentions, vocabulary
        self._limits, self._texts = Limits(evidence, mentions), Texts(evidence, mentions)
        self._length_cue = mentions.of_cue("characters chars length", 2.0)
        self._total_cue = mentions.of_cue("total together sum add combined cumulative altogether overall across", 2.0)
        derived = [each for term in vocabulary.terms for each in (*self._sizes(term), *self._aggregates(term))]
        terms = [self._with_quote_credit(term) for term in (*vocabulary.terms, *derived)]
        terms.sort(key=lambda term: term.cost + term.origin.value - sum(term.credit.values()))
        self._terms = terms[:MAX_TERMS]
        self._amounts = [term for term in self._terms if term.is_amount]
        self._ceilings = [term for term in self._amounts if not term.loop and term.origin is not Origin.ARGS]

    def atoms(self) -> list[Atom]:
        """The atoms that stop a wrong call or match the lesson's words, each at its best merit."""
        evidence = self._evidence
        best: dict[str, Atom] = {}
        for atom in map(self._adjusted, with_prior_costs(self._all())):
            is_useful = atom.credit or evidence.wrong & ~atom.holds
            if is_useful and (atom.cel not in best or atom.merit > best[atom.cel].merit):
                best[atom.cel] = atom
        return list(best.values())

    def _with_quote_credit(self, term: Term) -> Term:
        if term.is_amount:
            return self._limits.with_quote_credit(term)
        return self._texts.with_quote_credit(term) if term.kind is DataType.TEXT else term

    def _adjusted(self, atom: Atom) -> Atom:
        evidence, quoted = self._evidence, self._limits.quoted
        is_unknown = bool(evidence.faulted) and not evidence.faulted & atom.known
        is_constant = atom.holds & atom.known & evidence.recorded in (0, atom.known & evidence.recorded)
        cost = atom.cost + UNKNOWN_COST * is_unknown + CONSTANT_COST * is_constant
        credit = {
            token: weight * (QUOTED_NUMBER_SHARE if quote_key(token) in quoted else 1)
            for token, weight in atom.credit.items()
        }
        return atom if (cost, credit) == (atom.cost, atom.credit) else replace(atom, cost=cost, credit=credit)

    def _all(self) -> Iterator[Atom]:
        for term in self._terms:
            yield from self._on_term(term)
        ids = [term for term in self._terms if term.is_id and term.origin is not Origin.USER]
        yield from relations.bounds(self._amounts, self._mentions)
        yield from relations.agreements(ids, self._mentions)
        yield from relations.memberships(ids)
        yield from self._on_times()
        yield from self._on_arithmetic()
        yield from self._on_lookups()
        for calls in self._vocabulary.earlier:
            yield from self._on_repeats(calls) if calls.name == self._evidence.tool else self._on_order(calls)
        yield from self._on_sequences()

    def _on_term(self, term: Term) -> Iterator[Atom]:
        if term.kind is DataType.FLAG:
            yield from self._texts.on_flag(term)
        elif term.kind is DataType.TEXT:
            yield from self._texts.on_text(term)
        elif term.kind is DataType.CLOCK:
            yield from self._limits.on_clock(term, lambda symbol, at: f'{term.cel} {symbol} "{clock_text(at)}"')
        elif term.is_amount:
            is_argument = term.origin is Origin.ARGS
            family = Family.LIMIT if is_argument else Family.LOOKED_UP_LIMIT
            # Looked-up figures are many, and some threshold on one of them always fits.
            free = is_argument or bool(term.credit) or len(term.column) < 6
            yield from self._limits.on_amount(term, family, free=free)
        test, absent = term.absence
        if absent and not term.loop:
            given = f"!({test})" if "null" in test else test.removeprefix("!")
            rest = self._evidence.everything & ~absent & term.known
            yield Atom(Family.CHOICE, given, f"{term.words} is given", rest, term.cost + 0.7, term.credit, test)
            yield Atom(Family.CHOICE, test, f"{term.words} is not set", absent, term.cost + 0.7, term.credit, test)
        if term.kind is DataType.TEXT and "" in term.column and not term.loop:
            cel, words, filled = f'{term.cel} != ""', f"{term.words} is not empty", term.where(bool)
            yield Atom(Family.CHOICE, cel, words, filled, term.cost + 0.7, term.credit, term.cel)

    def _sizes(self, term: Term) -> Iterator[Term]:
        """A list's size, or a text argument's length where the lesson speaks of one."""
        size = replace(term, cel=f"size({term.cel})", kind=DataType.NUMBER, name="count", unit=None)
        if term.kind is DataType.LIST:
            yield replace(size, words=f"the number of {term.words.removeprefix('the ')}", values=term.mapped(len))
        elif term.kind is DataType.TEXT and term.origin is Origin.ARGS and self._length_cue:
            credit = merged(term.credit, self._length_cue)
            yield replace(size, words=f"the length of {term.words}", values=term.mapped(len), credit=credit)

    def _aggregates(self, term: Term) -> Iterator[Term]:
        """For a field of a list's items: its sum, and how many of the items are of each kind that the lesson names."""
        loop = term.loop
        if loop is None or loop.tool:
            return
        base = replace(term, kind=DataType.NUMBER, name="count", loop=None, absence=("", 0), cost=term.cost + 0.5)
        if term.is_amount:
            cel = f"sum({loop.cel if term.cel == 'x' else f'{loop.cel}.map(x, {term.cel})'})"
            words = f"the total {name_in_words(term.name)} of {loop.words}"
            values = {bit: [sum(own)] for bit, own in term.values.items()}
            yield replace(base, cel=cel, words=words, values=values, credit=merged(term.credit, self._total_cue))
        for test, phrase, credit, kind in self._kinds(term):
            cel = f"size({loop.filter(test)})"
            words = f"the number of {loop.words.removeprefix('the ')} where {term.words} {phrase}"
            values = {bit: [sum(map(kind.__contains__, own))] for bit, own in term.values.items()}
            yield replace(base, cel=cel, words=words, values=values, unit=None, credit=credit, cost=base.cost + 0.7)

    def _kinds(self, term: Term) -> Iterator[tuple[str, str, Credit, set[object]]]:
        """Tests that pick out some of a list's items: each in CEL and in words, with its credit and its values."""
        if term.kind is DataType.FLAG and term.credit:
            yield term.cel, "is true", term.credit, {True}
        if term.kind is not DataType.TEXT:
            return
        for text in dict.fromkeys(value.rstrip("0123456789") for value in term.column):
            if " " in text or not (named := self._mentions.of_value(text)):
                continue
            quoted, credit = literal(text), merged(term.credit, named)
            if text not in term.column:
                kind: set[object] = {value for value in term.column if value.startswith(text)}
                yield f"{term.cel}.startsWith({quoted})", f"starts with {quoted}", credit, kind
            elif len(term.column) <= MAX_CHOICES:
                yield f"{term.cel} == {quoted}", f"is {quoted}", credit, {text}

    def _on_times(self) -> Iterator[Atom]:
        times = [term for term in self._terms if term.kind is DataType.TIME and term.origin is not Origin.EARLIER]
        del times[MAX_TIMES:]
        now = Term("now", "the time", "now", Origin.CONTEXT, self._vocabulary.now, DataType.TIME)
        for time in times:
            yield from self._limits.on_span(now, time)
        for one, other in combinations(times, 2):
            is_relevant = Origin.ARGS in (one.origin, other.origin) or (one.credit and other.credit)
            if is_relevant and not (one.loop and other.loop):
                yield from self._limits.on_span(replace(one, cost=one.cost + 0.7), other)
        for time in [now, *(time for time in times if time.origin is Origin.ARGS)]:
            yield from self._limits.on_time_of_day(time)

    def _on_arithmetic(self) -> Iterator[Atom]:
        ceilings = [term for term in self._ceilings if term.credit][:3]
        for term in relations.combinations_of(self._amounts):
            term = self._limits.with_quote_credit(replace(term, cost=term.cost + 1.0))
            yield from self._limits.on_amount(term, Family.ARITHMETIC, free=False)
            for ceiling in ceilings:
                if ceiling.cel not in term.cel and " - " not in term.cel:
                    yield from relations.compared(Family.ARITHMETIC, term, "<=", ceiling, 0.0)

    def _on_lookups(self) -> Iterator[Atom]:
        cue = self._mentions.of_cue("look check read fetch exist invent guess", 1.5)
        for lookup in self._vocabulary.lookups:
            words = f"the {lookup.name} has been looked up"
            atom = Atom(Family.ORDER, f"{lookup.cel} != null", words, lookup.known, 0.7, merged(lookup.credit, cue))
            everywhere = replace(lookup, values={bit: [] for bit in self._evidence.cases})
            yield from as_call_tests(everywhere, atom, everywhere.known & ~lookup.known, ("", ""))[:1]

    def _on_order(self, calls: Term) -> Iterator[Atom]:
        assert calls.loop
        loop, made = calls.loop, union(bit for bit, items in calls.values.items() if items)
        some, none = loop.some_and_none()
        yield Atom(Family.ORDER, some, f"there is an {loop.words}", made, calls.cost, calls.credit, loop.filter())
        # An earlier read is never at fault.
        if not self._vocabulary.effects.is_read_only(loop.tool):
            words, rest = f"there is no {loop.words}", calls.known & ~made
            yield Atom(Family.ORDER, none, words, rest, calls.cost + 1.0, calls.credit, loop.filter())

    def _on_sequences(self) -> Iterator[Atom]:
        """Tests that a tool which the lesson names was called since another tool last changed something."""
        evidence = self._evidence
        others = {calls.name: calls for calls in self._vocabulary.earlier if calls.name != evidence.tool}
        histories = [case.call["history"] for case in evidence.among(evidence.wrong)]
        orders = [[item["tool"] for item in history] for history in histories]
        for last, change in permutations(others, 2):
            is_stale = any(last in order and change in order[order.index(last) :] for order in orders)
            if is_stale and others[last].credit and not self._vocabulary.effects.is_read_only(change):
                made = f'c.tool in [{literal(change)}, {literal(last)}] && c.status in ["ok", "pending"]'
                is_last = f"size(made) > 0 && made[size(made) - 1].tool == {literal(last)}"
                cel = f"cel.bind(made, history.filter(c, {made}), {is_last})"
                words = f"{last} has been called since the last {change} call"
                credit = merged(others[last].credit, others[change].credit)
                holds = evidence.satisfying(cel)
                yield Atom(Family.ORDER, cel, words, holds, 1.0, credit, f"calls({literal(last)})")

    def _on_failures(self, calls: Term) -> Iterator[Atom]:
        """Limits on retries, where a wrong call followed failed ones. They read `history`, as `calls` omits those."""
        assert calls.loop
        evidence = self._evidence
        failures = [
            sum(item["tool"] == evidence.tool and item.get("status") == "failed" for item in case.call["history"])
            for case in evidence.among(evidence.wrong)
        ]
        tests = [f"c.tool == {literal(evidence.tool)}", 'c.status == "failed"', calls.loop.link]
        subject = f"size(history.filter(c, {' && '.join(filter(None, tests))}))"
        plural = calls.loop.words.replace(" call", " calls that failed", 1)
        for most in range(1, min(max(failures, default=0), MAX_RETRIES) + 1):
            # "Three tries" allows two failures, and "three retries" three.
            stated = self._mentions.of_count(most - 1, most)
            cel, cost = f"{subject} < {most}", calls.cost + 0.5 + 2.0 * (not stated)
            holds = evidence.satisfying(cel)
            words = f"there are fewer than {most} {plural}" if most > 1 else f"there are no {plural}"
            yield Atom(Family.REPEAT, cel, words, holds, cost, merged(calls.credit, stated), subject, "<")

    def _on_repeats(self, calls: Term) -> Iterator[Atom]:
        assert calls.loop
        yield from self._on_failures(calls)
        loop, first = calls.loop, union(bit for bit, items in calls.values.items() if not items)
        _, none = loop.some_and_none()
        again = self._mentions.of_cue("once twice again second already duplicate double repeat", 2.6)
        subject, credit = f"size({loop.filter()})", merged(calls.credit, again, self._mentions.of_count(1))
        yield Atom(Family.REPEAT, none, f"there is no {loop.words}", first, calls.cost, credit, subject, "<")

        plural = loop.words.replace(" call", " calls", 1)
        counts = {bit: [len(items) + 1] for bit, items in calls.values.items()}
        credit = merged(calls.credit, self._mentions.of_cue("times attempts", 1.0))
        count = Term(f"{subject} + 1", plural, "count", Origin.ARGS, counts, DataType.NUMBER, credit)
        count = self._limits.with_quote_credit(count)
        for most in range(2, 21):
            if (stated := self._mentions.of_count(most)) or most < max(count.column, default=0):
                cel, words = f"{subject} < {most}", f"there are fewer than {most} {plural}"
                cost, credit = calls.cost + 0.5 + 2.0 * (not stated), merged(count.credit, stated)
                yield Atom(Family.REPEAT, cel, words, count.where(most.__ge__), cost, credit, subject, "<")

        for amount in self._amounts:
            if amount.origin is Origin.ARGS and not amount.loop and amount.name != "count":
                yield from self._on_total(amount, calls)

    def _on_total(self, amount: Term, calls: Term) -> Iterator[Atom]:
        assert calls.loop
        cel = amount.cel.replace("args", "c.args", 1)
        earlier = next((term for term in self._vocabulary.terms if term.cel == cel and term.loop == calls.loop), None)
        values = {
            bit: [value + sum(earlier.values.get(bit, []) if earlier else [])]
            for bit, (value,) in amount.values.items()
            if bit in calls.values and not (earlier and bit & earlier.gaps)
        }
        total = replace(
            amount,
            cel=f"sum({calls.loop.filter()}.map(c, {cel})) + {amount.cel}",
            words=f"{amount.words}, added to that of each {calls.loop.words},",
            values=values,
            credit=merged(amount.credit, calls.credit, self._total_cue),
            cost=amount.cost + calls.cost + 0.7 + 0.7 * bool(calls.loop.link),
        )
        total = self._limits.with_quote_credit(total)
        yield from self._limits.on_amount(total, Family.TOTAL, symbols="<=", free=bool(earlier))
        for ceiling in self._ceilings[:8]:
            yield from relations.compared(Family.TOTAL, total, "<=", ceiling, 1.5)
