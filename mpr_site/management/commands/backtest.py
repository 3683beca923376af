from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from governance.access.actors import shell
from governance.backtests import explain_blocks, has_passed_episodes, start_backtest
from governance.models import Backtest
from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import JobState
from memory.text import excerpt
from mpr_site.management.base import MprCommand, add_flags, number

BLOCKS_SHOWN = 30


class Command(MprCommand):
    help = "Show what a condition would have done to the recorded episodes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project", "run", "json")
        parser.add_argument(
            "--tool", required=True, action="append", metavar="T", help="a name or a pattern with *; repeat it for more"
        )
        parser.add_argument("--require", required=True, metavar="CEL", help="what each call of the tool must satisfy")
        parser.add_argument(
            "--max-passed-blocked", type=number(0), metavar="N", help="exit 3 if it blocks more passed episodes"
        )

    def run(self, *, tool: list[str], require: str, json: bool, max_passed_blocked: int | None, **options: Any) -> None:
        project = self.project()
        run = self.named_run(project)
        backtest = runner.finish(
            start_backtest(actor=shell(project), tool=tool[0], tools=tool[1:], require=require, run=run)
        )
        if backtest.state == JobState.FAILED:
            raise RefusedError(f"The backtest failed. {backtest.error}")
        failure = "" if max_passed_blocked is None else _gate_failure(backtest, max_passed_blocked)
        self.report(_as_json(backtest), "" if json else _as_text(backtest), failure=failure)
        if max_passed_blocked is not None and not has_passed_episodes(backtest):
            raise CommandError(
                f"No passed episode calls {' or '.join(backtest.scope)}, so the gate has nothing to judge."
            )


def _gate_failure(backtest: Backtest, most: int) -> str:
    blocked = backtest.passed_episodes_blocked or 0
    return f"Passed episodes blocked: {blocked:,}. The limit is {most:,}." if blocked > most else ""


def _as_json(backtest: Backtest) -> dict[str, Any]:
    """What the API answers. Its serializer would take longer to import than most backtests take to run."""
    names = ("id", "state", "error", "progress", "total", "tool", "tools", "require", "on_unknown", "sample")
    blocked = [{name: value for name, value in each.items() if name != "position"} for each in backtest.blocked]
    run = backtest.run.name if backtest.run else None
    return {name: getattr(backtest, name) for name in (*names, *Backtest.COUNTS)} | {"run": run, "blocked": blocked}


def _as_text(backtest: Backtest) -> str:
    if not backtest.calls:
        return f"No recorded call of {' or '.join(backtest.scope)} was in scope, so this backtest shows nothing."
    lines = [f"{getattr(backtest, name):>7,}  {name.replace('_', ' ')}" for name in Backtest.COUNTS]
    if backtest.blocked:
        lines.append("")
    for each in explain_blocks(backtest, backtest.blocked[:BLOCKS_SHOWN]):
        task = f", task {excerpt(each['task'], 40)}" if each["task"] else ""
        cause = excerpt(each.get("cause", ""), 200)
        lines.append(f"{each['outcome']:<7}  episode {each['episode']}{task}, step {each['step']}: {cause}")
    if len(backtest.blocked) > BLOCKS_SHOWN:
        lines.append(f"--json lists all {len(backtest.blocked):,}.")
    return "\n".join(lines)
