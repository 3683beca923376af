"""What the built-in reflector makes of an episode that has no feedback: a lesson from its most telling symptom."""

import re
from dataclasses import replace

from django.utils.text import get_text_list

from memory.episodes.symptoms import Kind, Symptom
from memory.models import SPEC_FIELDS
from memory.text import digest_of, excerpt
from reflection.lessons.words import as_sentence, terms_in
from reflection.models import Diagnosis
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.passages import nearest_passages
from reflection.reflectors.privacy import without_customer_data

OUTAGE = re.compile(
    r"timed? ?out|\b(?:service|temporarily|currently) unavailable|internal (?:server )?error|rate.?limit|bad gateway"
    r"|connection (?:error|refused|reset)|\b(?:http|status|error):? 5\d\d\b|try again later|overloaded",
    re.IGNORECASE,
)
ERROR_WORDS = 12
PASSES_NEEDED = 5
# An assertion with a number, an id or a name in it is about one case.
GENERAL_SENTENCE = re.compile(r"[A-Z][a-z ,'-]{20,300}\.?")
ARGUMENT_NAME = re.compile(r"[A-Za-z_]{1,60}\d?")


def finding_from_symptoms(case: Case) -> Finding:
    symptom = _most_telling(case)
    if symptom is None:
        reason = "The episode shows no tool error, loop or unexpected call, so a slip is only presumed."
        return Finding(diagnosis=Diagnosis.EXECUTION_ERROR, reason=f"{reason} Feedback would say more.")
    tool, step = symptom.tool if symptom.tool in case.tools else "", symptom.step
    if _is_outage(symptom):
        reason = f"{tool} itself broke down at step {step}: {excerpt(symptom.detail, 200)}"
        return Finding(diagnosis=Diagnosis.NOT_AGENTS_FAULT, reason=reason, tool=tool, step=step)

    skipped = get_text_list(_skipped_lookups(case, symptom), "and")
    reason = _describe(symptom) + (f" Passing episodes called {skipped} first." if skipped else "")
    finding = Finding(diagnosis=Diagnosis.EXECUTION_ERROR, reason=reason, tool=tool, step=step)
    lesson = _precise_lesson(case, symptom, skipped) if tool == symptom.tool else None
    vague = lesson is None
    if lesson is None and (not tool or case.effects.is_read_only(tool) or (lesson := _vague_lesson(symptom)) is None):
        return finding
    title, action = lesson
    lookups = case.usual_lookups(tool) if tool else []
    preconditions = f"Call {get_text_list(lookups, 'and')} first." if lookups else ""
    spec = dict.fromkeys(SPEC_FIELDS, "") | {"preconditions": preconditions, "action": action}
    return replace(
        finding,
        title=excerpt(title, 200),
        spec=spec,
        lesson=action,
        pattern=digest_of([case.project.pk, tool, symptom.kind.value if vague else title]),
        vague=vague,
        passage="\n".join(nearest_passages(case.written_policy, f"{tool} {symptom.detail[:200]}", 4)),
    )


def _most_telling(case: Case) -> Symptom | None:
    """The symptom to learn from: the first, unless a tool's error explains it, as it may a loop or a missing call."""
    if not case.symptoms:
        return None
    first = case.symptoms[0]
    errors = [each for each in case.symptoms if each.kind == Kind.TOOL_ERROR and _never_recovered(case, each)]
    if outage := next(filter(_is_outage, errors), None):
        return outage
    explains = first.kind in (Kind.MISSING_CALL, Kind.LOOP) or "transfer" in terms_in(first.tool)
    missing = {first.tool} | {each.tool for each in case.symptoms if each.kind == Kind.MISSING_CALL}
    return next((each for each in errors if explains and each.tool in missing), first)


def _never_recovered(case: Case, error: Symptom) -> bool:
    return not any(
        call.tool == error.tool and call.status == "ok" and call.step > (error.step or 0) for call in case.calls
    )


def _is_outage(symptom: Symptom) -> bool:
    return symptom.kind == Kind.TOOL_ERROR and OUTAGE.search(symptom.detail[:500]) is not None


def _skipped_lookups(case: Case, symptom: Symptom) -> list[str]:
    if symptom.step is None or symptom.kind in (Kind.LOOP, Kind.BLOCKED) or case.effects.is_read_only(symptom.tool):
        return []
    made = {call.tool for call in case.calls if call.step < symptom.step}
    return [name for name in case.usual_lookups(symptom.tool, least=PASSES_NEEDED) if name not in made]


def _precise_lesson(case: Case, symptom: Symptom, skipped: str) -> tuple[str, str] | None:
    """A title and an action, where the episode shows why it went wrong."""
    tool = symptom.tool
    if symptom.kind == Kind.TOOL_ERROR and (template := _error_template(case, symptom.detail)):
        action = f"Before calling {tool}, rule out its error “{template}”. If it comes, do not retry unchanged."
        return f"Avoid the error “{template}” from {tool}", action
    if symptom.kind == Kind.LOOP:
        action = f"Do not call {tool} again with the same arguments. Use its first answer, or try something else."
        return f"Do not repeat the same {tool} call", action
    if symptom.kind == Kind.UNMET_ASSERTION and GENERAL_SENTENCE.fullmatch(symptom.detail):
        assertion = without_customer_data(symptom.detail, case)
        return assertion.rstrip("."), as_sentence(assertion)
    if skipped:
        return f"Call {skipped} before {tool}", f"Do not call {tool} without calling {skipped}."
    return None


def _vague_lesson(symptom: Symptom) -> tuple[str, str] | None:
    tool = symptom.tool
    if symptom.kind == Kind.WRONG_ARGUMENTS:
        names = get_text_list([name for name in symptom.detail.split(", ") if ARGUMENT_NAME.fullmatch(name)][:3], "and")
        action = f"Check the arguments of {tool} against the user's words and the look-ups"
        return f"Check the arguments of {tool} before calling it", f"{action}{names and f', above all {names}'}."
    if symptom.kind == Kind.EXTRA_CALL:
        action = f"Hold the request against each of the policy's conditions for {tool}. If one fails, do not call it."
        return f"Check that the request qualifies before calling {tool}", action
    if symptom.kind == Kind.MISSING_CALL:
        action = f"Before the conversation ends, see whether the user is still owed a call of {tool}, and make it."
        return f"Do not leave a due {tool} call unmade", action
    return None


def _error_template(case: Case, error: str) -> str:
    """The fixed part of a tool's error message, without this episode's values."""
    text = re.sub(r"(?i)^\W*error\W*", "", without_customer_data(excerpt(error, 300), case))
    text = re.sub(r"\[[^\]]*\]|(?<!\w)'[^']*'|\"[^\"]*\"(?=[^:])|[{}\"]", " 0 ", text.removesuffix("}"))
    values = {word.lower() for call in case.calls for word in re.findall(r':\s*"([^"_ ]+)"', call.args_text[:5000])}
    words = []
    for index, word in enumerate(re.split(r"(?<=\w)[,;.] ", text)[0].split()[:ERROR_WORDS]):
        plain = (word.lower() if index == 0 else word).strip(".:")
        words.append(plain if re.fullmatch(r"[a-z][a-z_'-]*", plain) and plain not in values else "…")
    template = re.sub(r"…( …)+", "…", " ".join(words)).strip(" …")
    return template if len(terms_in(template)) >= 2 else ""


def _describe(symptom: Symptom) -> str:
    tool, step, detail = symptom.tool, symptom.step, excerpt(symptom.detail, 200)
    return {
        Kind.EXTRA_CALL: f"The call of {tool} at step {step} was not among the expected calls.",
        Kind.WRONG_ARGUMENTS: f"The call of {tool} at step {step} differs from the expected one in {detail}.",
        Kind.MISSING_CALL: f"An expected call of {tool} was never made.",
        Kind.BLOCKED: f"A rule blocked {tool} at step {step}: {detail}",
        Kind.LOOP: f"By step {step}, {tool} had been called three times with the same arguments.",
        Kind.TOOL_ERROR: f"{tool} failed at step {step}: “{detail}”.",
        Kind.UNMET_ASSERTION: f"An assertion was not met: “{detail}”.",
        Kind.HALTED: "The episode was halted before it came to an end.",
    }[symptom.kind]
