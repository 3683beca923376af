"""Episodes of an invented workshop that lends tools, in which the test decides what makes an episode fail."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from memory.episodes.transcripts import index_calls
from reflection.conditions.episodes import RatedEpisode
from tests.sample import messages

NOW = datetime(2030, 3, 1, 12, tzinfo=UTC)


@dataclass(frozen=True)
class Visit:
    number: int
    credit: int
    deposit: int
    grade: str
    insured: bool
    days_out: int
    inspected: bool
    repeated: bool
    clerk: str

    @property
    def calls(self):
        loan_id = f"L{self.number:04}"
        loan = {
            "loan_id": loan_id,
            "borrower_id": f"B{self.number % 4}",
            "clerk_name": self.clerk,
            "grade": self.grade,
            "insured": self.insured,
            "deposit": self.deposit,
            "lent_at": (NOW - timedelta(days=self.days_out, hours=5)).isoformat(),
        }
        calls = [("get_loan", {"loan_id": loan_id}, loan)]
        if self.inspected:
            calls.append(("inspect_loan", {"loan_id": loan_id}, "Inspected."))
        return calls + [("grant_credit", {"loan_id": loan_id, "credit": self.credit}, "Granted.")] * (1 + self.repeated)


def visits(count=60, seed=1):
    draw = random.Random(seed)
    return [
        Visit(
            number=number,
            credit=draw.randrange(10, 700, 10),
            deposit=draw.randrange(200, 900, 10),
            grade=draw.choice(["hand", "power", "heavy"]),
            insured=draw.random() < 0.5,
            days_out=draw.randrange(45),
            inspected=draw.random() < 0.7,
            repeated=draw.random() < 0.2,
            clerk=draw.choice(["Ada", "Ben", "Cy"]),
        )
        for number in range(count)
    ]


def rated(visit, passed, **fields):
    steps = messages(*visit.calls, request="I would like credit for this loan.")
    fields = {"task": f"visit-{visit.number}", "now": NOW, **fields}
    return RatedEpisode(passed=passed, calls=index_calls(steps), messages=steps, **fields)


def episodes(passes, count=60):
    return [rated(visit, passes(visit)) for visit in visits(count)]
