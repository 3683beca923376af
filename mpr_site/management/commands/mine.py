from argparse import ArgumentParser
from typing import Any

from governance.access.actors import Actor
from governance.models import Backtest
from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import JobState
from mpr_site.api.backtests import BacktestSerializer
from mpr_site.management.base import MprCommand, add_flags
from reflection.mining.job import start_mining
from reflection.mining.proposals import describe_duplicate, propose_suggestion
from reflection.models import Mining


class Command(MprCommand):
    help = "Find conditions that tell failed episodes from passed ones, and backtest them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project", "run", "user", "json")
        parser.add_argument("--propose", action="store_true", help="propose each new one as a rule in shadow mode")

    def run(self, **options: Any) -> None:
        project = self.project()
        run, actor = self.named_run(project), self.actor(project)
        self.stderr.write("Searching...")
        mining = runner.finish(start_mining(project=project, actor=actor, run=run))
        if mining.state != JobState.DONE:
            raise RefusedError(f"Mining failed: {mining.error}")
        constraints = [self._constraint(mining, index, actor) for index in range(len(mining.suggestions))]
        text = "\n\n".join(map(_described, constraints)) or mining.note
        self.report({"constraints": constraints, "note": mining.note}, text)

    def _constraint(self, mining: Mining, index: int, actor: Actor) -> dict[str, Any]:
        suggestion = mining.suggestions[index]
        backtest = Backtest.objects.get(pk=suggestion["backtest"])
        known = describe_duplicate(mining.project, suggestion)
        proposing = self.options["propose"] and not known
        return {
            **BacktestSerializer(backtest).data,
            **{key: suggestion[key] for key in ("tool", "require", "message", "on_unknown")},
            "known": known,
            "proposal": propose_suggestion(actor=actor, mining=mining, index=index).pk if proposing else None,
        }


def _described(constraint: dict[str, Any]) -> str:
    lines = [
        constraint["message"],
        constraint["require"],
        "Of {calls:,} calls, {violated:,} violate it and {unknown:,} are unknown. It blocks a call in "
        "{failed_episodes_blocked:,} failed and {passed_episodes_blocked:,} passed episodes.".format(**constraint),
    ]
    if constraint["proposal"]:
        lines.append(f"Opened proposal {constraint['proposal']}.")
    elif constraint["known"]:
        lines.append(f"Not new: {constraint['known']}.")
    return "\n    ".join(lines)
