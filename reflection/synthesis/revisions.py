"""The starting hypotheses for a revised rule: its present condition, and edits of it."""

from contextlib import suppress

from governance.constraints.compiler import CompileError
from reflection.conditions.field_names import identifies
from reflection.synthesis import edits
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.hypotheses import Hypothesis
from reflection.synthesis.mentions import Mentions
from reflection.synthesis.programs import without_comments
from reflection.synthesis.terms import MAX_CHOICES, DataType
from reflection.synthesis.vocabulary import Vocabulary

HEAD_START = 12.0
"""The lead that the present condition gets over new ones, since it was reviewed and the words describe it."""
DRIFT_COST = 2.0
"""For keeping a number that the words have replaced."""
MAX_EDITS = 60


def revisions_of(current: str, evidence: LabelledCases, mentions: Mentions, vocabulary: Vocabulary) -> list[Hypothesis]:
    """The present condition first, then its edits."""
    require = without_comments(current)
    read = [term for term in vocabulary.terms if term.name and term.name in require and not identifies(term.name)]
    texts = [term for term in read if term.kind is DataType.TEXT]
    values = [
        v for t in texts for v in [*t.column, *t.declared] if len(t.column) <= MAX_CHOICES or mentions.of_value(v)
    ]
    present = edits.written_atom(require, evidence)
    reported = evidence.allowed & ~present.holds
    numbers = [number for term in read if term.is_amount for number in term.values_in(reported)]
    renumbered, has_drifted = edits.renumbered(require, mentions)

    drift = DRIFT_COST * has_drifted
    hypotheses = [Hypothesis(((present,),), drift - HEAD_START, "current")]
    loosened = list(edits.loosened(require, list(dict.fromkeys(values)), numbers, mentions))
    for edit in sorted(renumbered + loosened, key=lambda edit: edit.cost - sum(edit.credit.values()))[:MAX_EDITS]:
        with suppress(CompileError):
            atom = edits.written_atom(edit.require, evidence, credit=edit.credit)
            if edit in renumbered:
                # A new number overturns what was right under the old one, whether an example or a passed episode.
                excused = (evidence.inherited & ~reported | evidence.recorded) & (atom.holds ^ present.holds)
                overturned = min(2, (excused & (evidence.inherited | evidence.passed)).bit_count())
                hypotheses.append(Hypothesis(((atom,),), edit.cost + 0.3 * overturned - HEAD_START, excused=excused))
            else:
                hypotheses.append(Hypothesis(((atom,),), edit.cost + drift - HEAD_START))
    return hypotheses
