"""Running `mpr evaluate` in this process, often against a scripted endpoint."""

import json
from contextlib import contextmanager
from io import StringIO

from django.core.management import call_command

from tests.scripted_model import ScriptedModel


def evaluate(strategy, *flags, tasks=None, project="lab", environment="support-desk"):
    place = ["--environment", environment, *(["--option", f"only={tasks.replace(' ', ',')}"] if tasks else [])]
    output = StringIO()
    flags = ["--project", project, "--strategy", strategy, *place, *flags, "--json"]
    call_command("evaluate", *flags, stdout=output, stderr=StringIO())
    return json.loads(output.getvalue())


def scripted_grade(environment, task, random=None, *, oracle=False):
    """Follow a task's script to its end, with no database."""
    attempt = environment.start(task)
    script, heard = attempt.script(random, oracle=oracle), None
    while heard != "" and not attempt.over:
        action = script.send(heard)
        heard = attempt.call(action.tool, action.args) if action.tool else attempt.user_response(action.text)
    return attempt.grade()


def call(tool, **args):
    return {"next": {"thought": "Go on.", tool: args}}


def reply(words="I am sorry, no."):
    return {"next": {"reply": words}}


def is_actors(request):
    return "next" in request["response_format"]["json_schema"]["schema"]["properties"]


def prompt_of(request):
    return "\n".join(message["content"] for message in request["messages"])


@contextmanager
def endpoint(settings, replies):
    with ScriptedModel(replies) as model:
        settings.MPR_MODEL, settings.OPENAI_BASE_URL = "scripted", model.url
        yield model
