"""A scripted endpoint as the product's model."""

from contextlib import ExitStack

import pytest

from reflection import llm
from tests.scripted_model import ScriptedModel


@pytest.fixture
def endpoint(settings):
    """`endpoint(replies)` starts one, and returns it."""
    with ExitStack() as stack:

        def start(replies):
            model = stack.enter_context(ScriptedModel(replies))
            settings.MPR_MODEL, settings.OPENAI_BASE_URL = "scripted", model.url
            return model

        yield start
    # Another test's endpoint may get the same port.
    llm.request_parameters.unsupported.clear()
