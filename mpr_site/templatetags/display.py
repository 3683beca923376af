"""How values are written on a page."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from django import template
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from governance.access.actors import Actor
from governance.constraints.english import describe, read
from governance.review.evidence import successor_of
from memory.episodes.symptoms import Kind
from memory.models import SPEC_FIELDS, Episode, Outcome
from memory.text import excerpt
from mpr_site.web import responses
from mpr_site.web.diffs import FieldDiff, spec_rows
from mpr_site.web.forms import refusal_text
from mpr_site.web.unsent_forms import written_texts

register = template.Library()
register.filter("excerpt", excerpt)
register.filter("english", describe)
register.filter("reading", read)
register.filter("spec_rows", spec_rows)
register.filter("refusal_text", refusal_text)
register.filter("written_texts", written_texts)
register.filter("has_role", Actor.has)
register.filter("successor", successor_of)

TONES = {
    "good": ("passed", "applied", "satisfied", "done", "allow", "allowed", "added"),
    "bad": ("failed", "rejected", "violated", "blocked", "deny", "denied", "removed"),
    "warn": ("shadow", "outdated", "unknown", "synthetic", "sandbox", "halted"),
    "firm": ("enforced", "promote"),
    "info": ("open", "running", "changed"),
}
TONE_OF = {word: tone for tone, words in TONES.items() for word in words}
MARKDOWN = MarkdownIt("commonmark", {"html": False})
UNITS = (("d", timedelta(days=1)), ("h", timedelta(hours=1)), ("min", timedelta(minutes=1)))


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("mpr/icons.svg"), name)


@register.filter
def tone(word: str) -> str:
    return TONE_OF.get(word, "plain")


@register.filter
def badge(word: str) -> SafeString:
    """An outcome, a mode, a state or a verdict, in the colour that it has everywhere."""
    label = "QA" if word == "qa" else word.replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}</span>', tone(word), label)


@register.filter
def tool_name(tool: str) -> SafeString:
    if not tool:
        return format_html('<span class="muted">{}</span>', "Conversation")
    return format_html('<code class="tool">{}</code>', tool)


@register.filter
def tool_names(scope: Sequence[str], joiner: str = " ") -> SafeString:
    """All the tools of a rule or a backtest."""
    return format_html_join(joiner, "{}", ([tool_name(name)] for name in scope or [""]))


@register.filter
def when(at: datetime) -> SafeString:
    """How long ago within the last week, and otherwise the date."""
    age = timezone.now() - at
    if abs(age) < timedelta(minutes=1):
        text = "just now"
    elif timedelta() < age < timedelta(days=7):
        text = next(f"{age // unit} {name} ago" for name, unit in UNITS if age >= unit)
    else:
        text = f"{at.day} {at:%b %Y}"
    return format_html('<time datetime="{}" title="{}">{}</time>', at.isoformat(), exactly(at), text)


@register.filter
def exactly(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


@register.filter
def counted(number: int | None, nouns: str) -> str:
    """`3|counted:"rule"`, or with its own plural, `3|counted:"call was,calls were"`."""
    return responses.counted(number or 0, *nouns.split(","))


@register.filter
def percent(share: float) -> str:
    return f"{share:.0%}"


@register.filter
def rate(share: float) -> str:
    """A percentage to two significant digits, so that a rare event does not read as none."""
    return f"{float(f'{share * 100:.2g}'):g}%"


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


@register.filter
def markdown(text: str | None) -> SafeString:
    """For the project's own prose, such as the API's descriptions. HTML in it stays text."""
    return mark_safe(f'<div class="prose">{MARKDOWN.render(text or "")}</div>')


@register.filter
def symptom_label(symptom: str, tool: str = "") -> str:
    if symptom in Kind.values:
        return str(Kind(symptom).label)
    return "Ended with" if tool else "No visible symptom"


@register.filter
def state_summary(state: Any) -> str:
    """An audit event's state on one line, without its digests."""
    if not isinstance(state, dict):
        return str(state)
    shown = {name: value for name, value in state.items() if "digest" not in name and value not in ("", None)}
    parts = (f"{name}: {', '.join(map(str, each)) if isinstance(each, list) else each}" for name, each in shown.items())
    return excerpt(" · ".join(parts), 200) or "Details"


@register.filter
def task_name(task: str) -> str:
    return f"Task {task}" if task.isdecimal() else excerpt(task, 80)


@register.filter
def episode_name(episode: Episode) -> str:
    return _name(episode.pk, episode.task, episode.trial)


@register.filter
def block_name(block: dict[str, Any]) -> str:
    return _name(block["episode"], block["task"], block["trial"])


@register.filter
def expectation(outcome: str) -> str:
    """What an example should expect of a blocked call: one in a passed episode ought to be allowed."""
    return "allow" if outcome == Outcome.PASSED else "deny"


@register.filter
def chip_label(text: str) -> str:
    """A short label for an expression: .cabin for `seen(...).cabin`, and refund for `calls("refund")`."""
    if text.startswith("calls("):
        return text.removeprefix('calls("').removesuffix('")')
    return text.rpartition(")")[2] or text


@register.filter
def changes(diff: list[FieldDiff] | None) -> bool:
    return any(field.changed for field in diff or [])


@register.filter
def changes_and_advice(diff: list[FieldDiff]) -> list[FieldDiff]:
    return [field for field in diff if field.changed or field.label.upper() in SPEC_FIELDS.values()]


def _name(pk: int, task: str, trial: int | None) -> str:
    if not task:
        return f"Episode {pk}"
    return task_name(task) if trial is None else f"{task_name(task)}, trial {trial}"
