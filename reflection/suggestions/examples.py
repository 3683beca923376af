"""Finding the examples that a candidate carries into the gate."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from governance.constraints.examples import MAX_EXAMPLES, facts_of
from governance.constraints.samples import sample_calls
from governance.review.constraint_gate import allows
from memory.models import ToolCall
from reflection.suggestions.lessons import KnownCall, LessonInputs
from reflection.synthesis import Synthesis
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.probes import Prober

MOST_CALLS_CHANGED = 5


class Examples:
    def __init__(self, inputs: LessonInputs, found: Synthesis) -> None:
        self._inputs = inputs
        self._known = [*inputs.old, *_recorded(found), *inputs.binding]

    def of(self, constraint: Mapping[str, Any]) -> list[KnownCall]:
        """The known calls that the constraint agrees with. A missing side comes from recorded or changed calls."""
        calls = [call for call in self._known if call.fits(constraint)]
        for source in (self._sampled, self._changed):
            if missing := {True, False} - {call.allow for call in calls}:
                calls += source(constraint, missing)
        return calls[-MAX_EXAMPLES:]

    def _sampled(self, constraint: Mapping[str, Any], sides: set[bool]) -> Iterator[KnownCall]:
        proposal = self._inputs.proposal
        for sample in sample_calls(proposal.project, proposal.scope, constraint):
            if (allow := sample.result == "allow") in sides:
                yield KnownCall(facts_of(sample.call), allow, sample.episode.pk)

    def _changed(self, constraint: Mapping[str, Any], sides: set[bool]) -> list[KnownCall]:
        """For each side, a recorded call with one value changed, as a question would show it."""
        prober = Prober(self._evidence, [constraint["require"]])
        found: dict[bool, KnownCall] = {}
        for base in self._evidence.among(self._evidence.recorded)[:MOST_CALLS_CHANGED]:
            for probe in sorted(prober.around(base), key=lambda probe: -probe.realism):
                allow = allows(constraint, probe.case.call)
                found.setdefault(allow, KnownCall(probe.case.call, allow, base.episode))
            if sides <= found.keys():
                break
        return [call for allow, call in found.items() if allow in sides]

    @cached_property
    def _evidence(self) -> LabelledCases:
        return LabelledCases(self._inputs.lesson(self._inputs.old))


def _recorded(found: Synthesis) -> Iterator[KnownCall]:
    for episode, position, allow in found.examples:
        if call := ToolCall.objects.filter(episode=episode, position=position).first():
            yield KnownCall(facts_of(call), allow, episode)
