"""Estimates tokens, and keeps a project within its daily budget of them."""

import math
from datetime import timedelta

from django.conf import settings
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from memory.models import Project
from reflection.llm.errors import CannotAskError, ModelUnavailableError
from reflection.models import ModelCall

# JSON and ids take about three bytes a token, and prose over four, so this errs on the safe side.
BYTES_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def tokens_spent_today(project: Project) -> int:
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    return _tokens(ModelCall.objects.filter(project=project, created_at__gte=midnight))


def require_budget(project: Project, tokens: int) -> None:
    """Refuse a call that may cost more than is left. It only has to wait if calls under way hold the difference."""
    budget, spent = project.daily_token_budget, tokens_spent_today(project)
    if spent + tokens <= budget:
        return
    since = timezone.now() - timedelta(seconds=settings.MPR_MODEL_TIMEOUT)
    held = _tokens(ModelCall.objects.filter(project=project, created_at__gte=since, seconds=0))
    if max(spent - held, 0) + tokens <= budget:
        raise ModelUnavailableError("Calls that are under way hold the rest of the project's daily token budget.")
    raise CannotAskError(
        f"This could pass the project's daily token budget: {spent:,} of {budget:,} are spent, and the call may take "
        f"{tokens:,}. Raise it in the settings, lower MPR_REPLY_TOKENS, or retry after midnight UTC."
    )


def _tokens(calls: QuerySet[ModelCall]) -> int:
    return int(calls.aggregate(total=Sum(F("prompt_tokens") + F("reply_tokens")))["total"] or 0)
