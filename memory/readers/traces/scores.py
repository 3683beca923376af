"""Turns the scores on a trace into its outcome."""

import re
from dataclasses import dataclass

from memory import limits
from memory.episodes.records import EpisodeRecord, Remark

# Only a score whose name says that more is better can be an outcome: a toxicity of 0 is no failure.
_OUTCOME_WORDS = frozenset(
    {"correct", "correctness", "accuracy", "success", "successful", "pass", "passed", "outcome", "reward"}
    | {"resolved", "completion", "completed", "feedback", "thumbs", "helpful", "helpfulness", "quality", "verdict"}
)
_OTHER_WORDS = frozenset({"not", "negative", "down", "tokens", "time", "latency", "cost", "length", "count"})
_PASSES = ("pass", "passed", "success", "correct")
_FAILS = ("fail", "failed", "failure", "incorrect")
_LABELS = {
    **dict.fromkeys((*_PASSES, "true", "yes", "good", "positive", "up", "thumbs_up"), 1.0),
    **dict.fromkeys((*_FAILS, "false", "no", "bad", "negative", "down", "thumbs_down"), 0.0),
}
_USER_WORDS = frozenset({"feedback", "thumbs", "user", "human"})
_PASS_SCORE = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    name: str
    value: object
    """A number, or a label such as "pass"."""
    number: object = None
    """The number beside a label, which counts where the label is not known."""
    comment: str = ""
    by_person: bool = False
    by_model: bool = False
    span_id: str = ""


def apply_scores(record: EpisodeRecord, scores: list[Score], steps: dict[str, int]) -> None:
    """Set an episode's reward to the lowest score of the most trusted source, and add the comments. Oldest first."""
    latest = {(_source(score), score.name, score.span_id): score for score in scores if _reward(score) is not None}
    if latest:
        rank = min(map(_rank, latest.values()))
        counted = [score for score in latest.values() if _rank(score) == rank]
        record.reward = min(_reward(score) or 0.0 for score in counted)
        record.graded = _is_partial_grade(counted[0])
    for score in scores:
        # A judge explains every score. Only its reasons for a failure are feedback.
        is_failure = (reward := _reward(score)) is not None and reward < _PASS_SCORE
        if score.comment.strip() and (not score.by_model or is_failure):
            text = f"{score.name}, judged by a model: {score.comment}" if score.by_model else score.comment
            if (comment := remark(text, steps.get(score.span_id))) not in record.remarks:
                record.remarks.append(comment)
    if scores:
        record.metadata["scores"] = [{"name": s.name, "value": s.value, "comment": s.comment} for s in scores]


def remark(text: str, step: int | None) -> Remark:
    return Remark(text.strip()[: limits.TEXT_CHARACTERS], step)


def _source(score: Score) -> int:
    """0 for an annotator, 1 for an end user, who is told by the score's name, and 2 for a program."""
    return 0 if score.by_person else 1 if not score.by_model and _words(score) & _USER_WORDS else 2


def _rank(score: Score) -> tuple[int, bool]:
    return _source(score), _is_partial_grade(score)


def _is_partial_grade(score: Score) -> bool:
    """Whether it is a model's good score short of 1. A judge seldom gives 1, so its 0.9 is no failure."""
    return score.by_model and _PASS_SCORE <= (_reward(score) or 0.0) < 1


def _words(score: Score) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", score.name).lower()))


def _reward(score: Score) -> float | None:
    words = _words(score)
    is_outcome = bool(words & _OUTCOME_WORDS) and not words & _OTHER_WORDS
    number = score.value
    if isinstance(score.value, str):
        label = re.sub(r"[ -]", "_", score.value.strip().lower())
        if label in (_LABELS if is_outcome else (*_PASSES, *_FAILS)):
            return _LABELS[label]
        number = score.number
    if is_outcome and isinstance(number, int | float) and -1 <= number <= 1:
        return max(float(number), 0.0)
    return None
