"""Splitting a lesson into sentences, and telling narration of what happened from what should happen."""

import re

from reflection.lessons.words import IRREGULAR

BOUNDARY = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.)\s+|;\s+|\n+|(?<=[。！？])")
BARE_CONTRACTION = re.compile(r"\b((?:do|does|did|ca|is|are|was|has|should|must)n)t\b", re.IGNORECASE)
BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,2}[.)])\s+")
SUBORDINATE = re.compile(r"^(?:when|if|before|after|once|for|unless)\b[^,]{3,200},|\b(?:that|which|who|whose|if)\b.*")
OBLIGATION = re.compile(
    r"^\W*(?:always|never|do not|don't)\b|\b(?:must|cannot|can|may|shall|should(?! (?:not )?have)|is|are)\b"
)
_PAST_TENSE = rf"(?:{'|'.join(IRREGULAR)}|\w{{2,}}[^e\W]ed)"
# A participle looks the same, as in "Damaged items need a photo", so the words around it must make it a verb.
PAST = re.compile(
    rf"^(?:it|he|she|they|(?:the )?(?:agent|assistant)) (?:\w+ly )?{_PAST_TENSE}\b"
    rf"|^{_PAST_TENSE} (?:on|in|for|with|without|over|from)\b"
    rf"|^(?:\S+ ){{0,2}}{_PAST_TENSE} (?:(?:an?|the|to)\b|\W?\d)"
    r"|\b(?:was|were|had|did)(?:n't)?\b"
)


def sentences_of(text: str) -> list[str]:
    parts = BOUNDARY.split(BARE_CONTRACTION.sub(r"\1't", text.replace("’", "'")))
    return [sentence for part in parts if re.search(r"\w", sentence := " ".join(BULLET.sub("", part).split()))]


def is_narration(sentence: str) -> bool:
    """Whether its main clause is in the past tense, as "It refunded a gift" is."""
    main = SUBORDINATE.sub("", sentence.lower())
    return PAST.search(main) is not None and not OBLIGATION.search(main)
