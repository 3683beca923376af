"""Carrying rules from one edition of a policy to the next. An unchanged sentence keeps its rule."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from memory.models import SPEC_FIELDS
from reflection.models import Passage
from reflection.policies.statements import Policy, Statement, key_of
from reflection.policies.topics import RULE_CHARACTERS, Topic

Lines = dict[str, str]
Wording = Mapping[str, str]

SAME_SHARE = 0.5
UNRELATED_SHARE = 0.25
# Two policies can be saved under one name, but short ones cannot be told from a rewrite.
LONG_POLICY_STATEMENTS = 10
# Where more sentences than this went from one section, it was rewritten, and they are not traced one by one.
TRACED_SENTENCES = 50


def edition_similarity(policy: Policy, other: Policy, *, same_name: bool) -> float:
    """Above 0 where two texts are editions of one policy, and the higher the more they share."""
    keys, other_keys = _wordings(policy.statements), _wordings(other.statements)
    share = len(keys & other_keys) / max(len(keys), len(other_keys), 1)
    title, other_title = ("".join(filter(str.isalpha, each.title.casefold())) for each in (policy, other))
    if not same_name:
        return share if share > (UNRELATED_SHARE if title and title == other_title else SAME_SHARE) else 0
    are_long = min(len(keys), len(other_keys)) >= LONG_POLICY_STATEMENTS
    return 0 if are_long and share < UNRELATED_SHARE and title != other_title else 1 + share


def lines_of(passages: Iterable[Passage], policy: Policy) -> dict[Passage, Lines]:
    """Each passage's sentences by their keys in `policy`, its own edition.

    The first release stored other keys, so those sentences are found by their text. Of several statements with that
    text, the one nearest to the passage's others is meant.
    """
    keys = list(policy.statements)
    by_text = defaultdict(list)
    for position, statement in enumerate(policy.statements.values()):
        by_text[statement.text].append(position)

    def found(passage: Passage) -> Lines:
        places = {}
        for key, line in passage.sentences.items():
            endings = [line.split(": ", count)[-1] for count in range(min(line.count(": "), 9) + 1)]
            if ":" not in key and (text := next((each for each in endings if each in by_text), None)):
                places[key] = by_text[text]
        sure = sorted(each[0] for each in places.values() if len(each) == 1) or [0]
        middle = sure[len(sure) // 2]
        moved = {key: keys[min(each, key=lambda position: abs(position - middle))] for key, each in places.items()}
        return {moved.get(key, key): line for key, line in passage.sentences.items()}

    return {passage: found(passage) for passage in passages}


def carried_over(passage: Passage, old_lines: Lines, policy: Policy) -> Topic:
    """The passage with those of its sentences that the new edition still has, under the same headings."""
    lines = {key: line for key, line in old_lines.items() if key in policy.statements}
    context = {words for key in lines for words in (policy.title, *policy.statements[key].path)}
    text = " ".join(lines.values())
    triggers = [each for each in passage.drafted.get("trigger", "").splitlines() if each in context or each in text]
    return Topic(passage.tool, passage.heading, lines, triggers, before=passage, old_lines=old_lines)


def place_by_structure(topics: list[Topic], found: Sequence[Topic], fresh: dict[str, Statement]) -> None:
    """Add the `fresh` statements to `topics`, as the topics that were `found` in the whole edition have them."""
    structured = {key for each in found for key in each.lines}
    gone: dict[str, dict[str, list[Topic]]] = defaultdict(lambda: defaultdict(list))
    for topic in topics:
        for key in () if topic.is_emptied else topic.old_lines.keys() - topic.lines.keys():
            gone[key.partition(":")[0]][topic.old_lines[key]].append(topic)
    traced = set()
    for key, statement in fresh.items():
        earlier = gone[key.partition(":")[0]]
        if len(earlier) <= TRACED_SENTENCES and (line := _closest(statement.line(), earlier)):
            for topic in earlier[line]:
                if key not in structured or (topic.before and (topic.before.by_model or topic.before.by_person)):
                    topic.lines[key] = statement.line()
                    traced.add(key)

    found = [each for each in found if any(key in fresh and key not in traced for key in each.lines)]
    successors = _successors(found, topics)
    for each in found:
        lines = {key: line for key, line in each.lines.items() if key in fresh and key not in traced}
        topic = successors.get(each, each)
        if topic is each or sum(map(len, (topic.lines | lines).values())) > 2 * RULE_CHARACTERS:
            topics.append(topic := Topic(each.tool, each.title))
        elif topic.tool != each.tool:
            topic.tool, topic.title = each.tool, each.title
        topic.lines |= lines
        topic.triggers += each.triggers


def keep_moved(topics: Sequence[Topic], fresh: Iterable[str]) -> None:
    """Keep each sentence that only moved to another heading in its old rule, unless it was placed elsewhere."""
    held = {key for topic in topics for key in topic.lines}
    loose = {key.partition(":")[2]: key for key in fresh if key not in held}
    for topic in topics:
        for key, line in topic.old_lines.items():
            if topic.spec is None and key not in topic.lines and loose.get(key.partition(":")[2], key) != key:
                topic.lines[loose[key.partition(":")[2]]] = line


def merged(*, current: Wording, old: Wording, new: Wording) -> dict[str, str]:
    """A three-way merge: the rule's `current` wording, with the policy's change from `old` to `new` applied."""
    result = {name: new[name] if current[name] == old[name] else current[name] for name in ("tool", "title")}
    before, after, present = (spec_lines(each) for each in (old, new, current))
    dropped = {line: key for key, line in present.items() if key in before and key not in after}
    fields = {name: current[name].splitlines() for name in SPEC_FIELDS}
    for name, lines in fields.items():
        position = 0
        for line in new[name].splitlines():
            if (key := key_of(line)) in before or key in present:
                position = lines.index(present[key]) + 1 if present.get(key) in lines else position
            elif replaced := _closest(line, dropped):
                del dropped[replaced]
                for each in fields.values():
                    each[:] = [line if one == replaced else one for one in each]
            else:
                lines.insert(position, line)
                position += 1
    gone = set(dropped.values())
    return result | {name: "\n".join(one for one in lines if key_of(one) not in gone) for name, lines in fields.items()}


def edited_out(sentences: Lines, drafted: Wording, current: Wording) -> set[str]:
    """The keys of the sentences whose drafted line people have since cut, or reworded past recognition."""
    before, now = spec_lines(drafted), spec_lines(current)
    written = [line for key, line in now.items() if key not in before]
    cut = {key for key, line in before.items() if key not in now and not _is_within(line, written)}

    def line_for(sentence: str) -> str:
        """The drafted line that shares most words with the sentence, since a model may have reworded it."""
        words = set(key_of(sentence).split())
        return max(before, key=lambda line: (line == key_of(sentence), len(words.intersection(line.split()))))

    return {key for key, sentence in sentences.items() if cut and line_for(sentence) in cut}


def _is_within(line: str, others: Iterable[str]) -> bool:
    words = set(key_of(line).split())
    return any(len(words.intersection(key_of(each).split())) >= SAME_SHARE * len(words) for each in others)


def spec_lines(wording: Wording) -> Lines:
    return {key_of(line): line for name in SPEC_FIELDS for line in wording.get(name, "").splitlines()}


def _closest(line: str, others: Iterable[str]) -> str | None:
    """The other line of which this one is a rewording: they share most of their words."""
    words = set(line.casefold().split())
    shares = {each: len(words & (own := set(each.casefold().split()))) / (len(words | own) or 1) for each in others}
    return max(shares, key=shares.__getitem__) if any(share >= SAME_SHARE for share in shares.values()) else None


def _wordings(keys: Iterable[str]) -> set[str]:
    return {key.rpartition(":")[2] for key in keys}


def _successors(found: Sequence[Topic], topics: Sequence[Topic]) -> dict[Topic, Topic]:
    """Pair each topic of the new edition with the earlier one that it continues, the likeliest pairs first."""
    old_lines = {topic: _wordings(topic.old_lines) for topic in topics if topic.before and not topic.before.by_model}
    candidates = []
    for each in found:
        wordings = _wordings(each.lines)
        for topic, earlier in old_lines.items():
            shared = len(wordings & earlier) / max(len(earlier), 1)
            if topic.tool == each.tool:
                candidates.append((shared + (topic.title == each.title) / 2 + bool(each.tool), each, topic))
            elif not topic.tool and not topic.lines and shared >= SAME_SHARE:
                # It was a conversation rule only because its tool was not known yet.
                candidates.append((shared / 2, each, topic))
    successors: dict[Topic, Topic] = {}
    for likeness, each, topic in sorted(candidates, key=lambda candidate: -candidate[0]):
        if likeness and each not in successors and topic in old_lines:
            successors[each] = topic
            del old_lines[topic]
    return successors
