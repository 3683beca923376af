"""Answers a search's questions as someone would who has a condition in mind."""

from dataclasses import replace

from governance.constraints.replay import facts_from
from reflection.synthesis import Lesson, synthesise
from reflection.synthesis.programs import compiled
from tests import sample


def allows(require, call):
    return compiled(require).condition.verdict(facts_from(call)) == "satisfied"


def taught(lesson, meant, answers=6):
    """The last synthesis, and the questions before it."""
    questions = []
    while (found := synthesise(lesson)).question and len(questions) < answers:
        questions.append(found.question)
        lesson = replace(lesson, examples=[*lesson.examples, (found.question.call, allows(meant, found.question.call))])
    return found, questions


def refunds(project, words, *, passed=(5, 12, 18, 19), wrong=35, **fields):
    """A lesson on a refund of `wrong`, in a project in which refunds of the other amounts passed."""
    for amount in passed:
        sample.episode(project, sample.refund(amount), outcome="passed")
    faults = [(sample.episode(project, sample.refund(wrong)).pk, None)] if wrong else []
    return Lesson(project, "refund", words, faults, **fields)


def call(amount):
    return {"args": {"order_id": "A9", "amount": amount}}
