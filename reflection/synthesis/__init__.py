"""From a lesson and its evidence to candidate constraints, and the questions that tell them apart."""

from reflection.synthesis.drafts import ask_model
from reflection.synthesis.lessons import Drafts, FoundCondition, Lesson, NextQuestion, Synthesis
from reflection.synthesis.search import synthesise

__all__ = ["Drafts", "FoundCondition", "Lesson", "NextQuestion", "Synthesis", "ask_model", "synthesise"]
