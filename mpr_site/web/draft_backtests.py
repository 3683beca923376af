"""The backtests that the constraint editor starts as one types, which are not kept once they are superseded."""

from governance.models import Backtest
from memory.jobs import runner
from mpr_site.web.access import Request

SESSION_KEY = "trials"


def note_trial(request: Request, backtest: Backtest) -> None:
    """Have it take the place of this editor's earlier ones. The session says which, so a form cannot name another's."""
    discard_trials(request)
    request.session[SESSION_KEY] = _trials(request) | {str(backtest.pk): request.path}


def keep_trial(request: Request, backtest: Backtest) -> None:
    if str(backtest.pk) in _trials(request):
        _forget(request, [backtest.pk])


def discard_trials(request: Request) -> None:
    """One that a worker still has in hand is left until next time."""
    own = [int(pk) for pk, editor in _trials(request).items() if editor == request.path]
    backtests = Backtest.objects.filter(project=request.project, pk__in=own)
    finished = list(backtests.exclude(state__in=runner.UNFINISHED).values_list("pk", flat=True))
    if finished:
        backtests.filter(pk__in=finished).delete()
        _forget(request, finished)


def _trials(request: Request) -> dict[str, str]:
    """The editor's path, by the backtest's id."""
    return dict(request.session.get(SESSION_KEY, {}))


def _forget(request: Request, ids: list[int]) -> None:
    request.session[SESSION_KEY] = {pk: editor for pk, editor in _trials(request).items() if int(pk) not in ids}
