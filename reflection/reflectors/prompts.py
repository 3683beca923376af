"""The model reflector's prompt: a fixed prefix, then as much context as the budget allows, and the feedback last."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from django.conf import settings

from governance.models import Proposal, Review
from memory.episodes.symptoms import Kind
from memory.models import Episode, Fault, JobState, Project, RuleVersion, Tool
from memory.search.retrieval import search_rules
from memory.text import excerpt
from reflection.lessons.neighbours import LESSON_KINDS, Subject, drafted_without_feedback, neighbours_among
from reflection.lessons.words import topics_in
from reflection.llm import estimate_tokens
from reflection.llm.masks import mask
from reflection.models import Reflection
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.compaction import clip, compact_transcript, fitting
from reflection.reflectors.instructions import EXAMPLES, INSTRUCTIONS, NONE
from reflection.reflectors.passages import nearest_passages
from reflection.reflectors.similar_episodes import Similar, comparable_episodes

TOOLS = 100
TARGETS = 30
PASSAGES = 40
PAST_REFLECTIONS = 3
REJECTIONS = 3
GROUP_SAMPLE = 5
# The rest is kept for the schema, where it must go into the prompt, and for one round of repair.
BUDGET_SHARE = 0.85
EXAMPLES_FROM_TOKENS = 4000
# A budget that the instructions alone would use up still leaves this much for the case.
LEAST_ROOM = 400

S = TypeVar("S", bound=Subject)


@dataclass(frozen=True)
class Prompt:
    messages: list[dict[str, str]]
    tools: list[str]
    targets: dict[str, Subject]
    """The rules and proposals that it lists, by their names there. The model can name no other."""
    episodes: list[Episode]
    """Those that it quotes."""


def build_prompt(case: Case, hint: Finding, similar: Similar, subjects: Sequence[Subject]) -> Prompt:
    """Each section has a share of the budget, and the transcript gets whatever they leave."""
    prefix = [{"role": "system", "content": INSTRUCTIONS}]
    prefix += EXAMPLES if settings.MPR_PROMPT_TOKENS >= EXAMPLES_FROM_TOKENS else []
    budget = int(settings.MPR_PROMPT_TOKENS * BUDGET_SHARE)
    room = max(budget - sum(estimate_tokens(turn["content"]) for turn in prefix), LEAST_ROOM)

    query = f"{case.feedback.words if case.feedback else case.episode.request} {hint.tool}"
    called = {call.tool for call in case.calls}
    tools = sorted(case.tools, key=lambda name: (name != hint.tool, name not in called))[:TOOLS]
    nearest = _nearest_first(case, hint, query, subjects)
    rules = rule_lines([each for each in nearest if isinstance(each, RuleVersion)][:TARGETS], room // 5)
    proposals = rule_lines([each for each in nearest if isinstance(each, Proposal)][:TARGETS], room // 6)
    past, others, group = _past_reflections(case), [*similar.failures, *similar.successes], _group_sample(case)

    before = [
        section("Tools", shared_lines([tool_line(case.tools[name]) for name in tools], room // 8)),
        section("Written policy", policy_lines(case.written_policy, query, room // 6)),
        section("Rules", list(rules.values())),
        section("Open proposals", list(proposals.values())),
        section("Rejected by reviewers", shared_lines(_rejections(case.project, hint), room // 32)),
        section("Earlier reflections on this task", shared_lines([each.reason for each in past], room // 32)),
        section("Similar episodes", shared_lines([_episode_line(episode) for episode in others], room // 20)),
        section("Other episodes with this feedback", shared_lines([_episode_line(each) for each in group], room // 32)),
        section("Clock and context", shared_lines(context_lines(case), room // 32)),
    ]
    after = [section("Symptoms", shared_lines(_symptom_lines(case), room // 32)), *_feedback_sections(case, hint, room)]
    left = room - estimate_tokens("\n\n".join([*before, "# Episode\n", *after]))
    transcript = section("Episode", compact_transcript(case, focus=hint.step, tokens=left))
    content = "\n\n".join(filter(None, [*before, transcript, *after]))
    listed: list[Subject] = [*rules, *proposals]
    return Prompt(
        messages=[*prefix, {"role": "user", "content": content}],
        tools=tools,
        targets={_name(each): each for each in listed},
        episodes=[case.episode, *others, *group, *(each.episode for each in past)],
    )


def rejected_proposals(project: Project, tool: str) -> list[Proposal]:
    rejected = project.proposals.filter(state=Proposal.State.REJECTED, kind__in=LESSON_KINDS, tool=tool)
    return list(rejected.order_by("-pk")[:50])


def section(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"# {heading}", *lines]) if lines else ""


def shared_lines(lines: Sequence[str], tokens: int) -> list[str]:
    """The lines within `tokens`, cut to equal shares if need be. If shares would be too short, only the first few."""
    uncut = [clip(line, tokens) for line in lines]
    if len(fitting(uncut, tokens)) == len(lines):
        return uncut
    return fitting([clip(line, max(tokens // len(lines) - 1, min(35, tokens - 1))) for line in lines], tokens)


def _feedback_sections(case: Case, hint: Finding, room: int) -> list[str]:
    feedback = case.feedback
    if feedback is None:
        return [section("Feedback", ["None. Give a lesson only if the episode itself shows what the agent got wrong."])]
    choices = [
        feedback.step and f"The feedback is pinned to step {feedback.step}.",
        feedback.fault and f"The fault: {Fault(feedback.fault).label.lower()}.",
        hint.rule and f"{_name(hint.rule)} is wrong: revise it.",
        feedback.tool and f"The lesson is about {feedback.tool}.",
        feedback.group and "It was given to a group of episodes. Give exactly one lesson, which holds all of it.",
    ]
    said = [feedback.text, feedback.next_time and f"From now on: {feedback.next_time}"]
    return [
        section("What the feedback's author chose", [clip(each, 100) for each in choices if each]),
        section("Feedback", shared_lines([each for each in said if each], room // 5)),
    ]


def tool_line(tool: Tool) -> str:
    arguments = ", ".join(f"{name}: {kind}" for name, kind in tool.argument_fields.items())
    returned = f"Returns {', '.join(tool.result_fields)}." if tool.result_fields else ""
    return f"{tool.name}({excerpt(arguments, 600)}) {excerpt(tool.description, 600)} {excerpt(returned, 400)}".strip()


def policy_lines(policy: str, query: str, tokens: int) -> list[str]:
    """The whole policy if it fits, else its nearest sentences. Each line is marked as a quotation."""
    fits = estimate_tokens(policy) + 2 * policy.count("\n") < tokens
    lines = policy.split("\n") if fits else nearest_passages(policy, query, PASSAGES)
    return fitting([f"> {clip(line, tokens // 2)}" for line in lines if line.strip()], tokens)


def context_lines(case: Case) -> list[str]:
    now, context = case.episode.now, case.episode.transcript.context
    clock = [f"now: {now:%A %Y-%m-%d %H:%M %Z}"] if now else []
    return clock + ([f"context: {json.dumps(context, ensure_ascii=False)}"] if context else [])


def _nearest_first(case: Case, hint: Finding, query: str, subjects: Sequence[Subject]) -> list[Subject]:
    """The subjects to list, most relevant first. Unworded ones and symptom drafts must not absorb a person's lesson."""
    found = {hit.version for hit in search_rules(case.project, query, limit=TARGETS // 3)}
    from_symptoms = drafted_without_feedback(case.project) if case.feedback else set()
    topics = topics_in(query).keys()

    def nearness(each: Subject) -> tuple[bool, int, int]:
        chosen = hint.rule is not None and hint.rule in (each, getattr(each, "base", None))
        return chosen, (each.tool == hint.tool) + (each in found), len(topics & topics_in(each.text).keys())

    worded = (each for each in subjects if each not in from_symptoms and not getattr(each, "needs_wording", False))
    return sorted(worded, key=nearness, reverse=True)


def rule_lines(subjects: Iterable[S], tokens: int) -> dict[S, str]:
    """A line for each subject that fits. None is shortened, since a revision of it would lose the rest."""
    lines: dict[S, str] = {}
    for each in subjects:
        base = {"revises": _name(each.base)} if isinstance(each, Proposal) and each.base else {}
        words = {name: mask(text) for name, text in {"title": each.title, **each.spec}.items() if text}
        line = f"{_name(each)}: {json.dumps({**base, 'tool': each.tool or NONE, **words}, ensure_ascii=False)}"
        if (size := estimate_tokens(line) + 1) <= tokens:
            lines[each], tokens = line, tokens - size
    return lines


def _name(subject: Subject) -> str:
    return str(subject) if isinstance(subject, Proposal) else f"rule {subject.rule_id}"


def _group_sample(case: Case) -> list[Episode]:
    if not (case.feedback and case.feedback.group):
        return []
    members = case.feedback.with_group().exclude(episode=case.episode).select_related("episode")
    return [each.episode for each in members[:GROUP_SAMPLE]]


def _rejections(project: Project, hint: Finding) -> list[str]:
    rejected = rejected_proposals(project, hint.tool)
    near = [each.proposal for each in neighbours_among(rejected, hint.lesson, tool=hint.tool) if each.proposal]
    lines = []
    for proposal in list(dict.fromkeys([*near, *rejected]))[:REJECTIONS]:
        review = proposal.reviews.filter(action=Review.Action.REJECT).last()
        if review and review.comment:
            lines.append(f"“{proposal.title}”, because: {review.comment}")
    return lines


def _past_reflections(case: Case) -> list[Reflection]:
    if not case.episode.task:
        return []
    trials = comparable_episodes(case.episode).filter(task=case.episode.task).order_by("-trial")
    studies = Reflection.objects.filter(episode__in=list(trials.values_list("pk", flat=True)[:200]))
    # Asking for the done ones would send SQLite along the index of states, past every reflection.
    done = studies.exclude(state__in=[JobState.WAITING, JobState.RUNNING, JobState.FAILED])
    latest = done.filter(episode__erased_at=None).exclude(parent__isnull=False).select_related("episode")
    return list(latest.order_by("-pk")[:PAST_REFLECTIONS])[::-1]


def _episode_line(episode: Episode) -> str:
    calls = episode.calls.order_by("position").values_list("tool", flat=True)[:100]
    feedback = episode.feedback.last() if episode.has_feedback else None
    fault = f" ({Kind(episode.symptom).label} {episode.symptom_tool})" if episode.symptom else ""
    said = f" Feedback: {clip(feedback.words, 60)}" if feedback else ""
    shown = fault if episode.outcome == "failed" else ""
    return f"{episode.outcome}{shown}: “{clip(episode.request, 30)}”{said} Calls: {', '.join(dict.fromkeys(calls))}"


def _symptom_lines(case: Case) -> list[str]:
    lines = (
        f"{each.kind.label} {each.tool}{f' at step {each.step}' if each.step else ''} {each.detail[:400]}"
        for each in case.symptoms
    )
    return list(dict.fromkeys(lines))[:6]
