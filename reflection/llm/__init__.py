"""The only code that calls a chat model."""

from reflection.llm.client import ask, is_configured, model_name, probe
from reflection.llm.errors import CannotAskError, ModelUnavailableError, RequestError, UnusableReplyError
from reflection.llm.request_parameters import CUT_OFF
from reflection.llm.tokens import BYTES_PER_TOKEN, estimate_tokens, tokens_spent_today
