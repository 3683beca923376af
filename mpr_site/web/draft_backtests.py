"""The session's record of the backtests that the constraint editor starts as one types, each replacing the last."""

from governance.backtests import delete_draft_backtests
from governance.models import Backtest
from mpr_site.web.access import Request

SESSION_KEY = "trials"


def replace_drafts(request: Request, backtest: Backtest) -> None:
    """Discard this editor's earlier backtests. The session says which they are, so a form cannot name another's."""
    discard_drafts(request)
    request.session[SESSION_KEY] = _drafts(request) | {str(backtest.pk): request.path}


def keep_draft(request: Request, backtest: Backtest) -> None:
    if str(backtest.pk) in _drafts(request):
        _forget(request, [backtest.pk])


def discard_drafts(request: Request) -> None:
    own = [int(pk) for pk, editor in _drafts(request).items() if editor == request.path]
    if deleted := delete_draft_backtests(actor=request.actor, ids=own):
        _forget(request, deleted)


def _drafts(request: Request) -> dict[str, str]:
    """The editor's path, by the backtest's id."""
    return dict(request.session.get(SESSION_KEY, {}))


def _forget(request: Request, ids: list[int]) -> None:
    request.session[SESSION_KEY] = {pk: editor for pk, editor in _drafts(request).items() if int(pk) not in ids}
