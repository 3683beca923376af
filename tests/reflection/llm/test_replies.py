import json

import pytest

from reflection.llm.errors import InvalidReplyError
from reflection.llm.replies import read_reply


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


CALL_OR_REPLY = {"anyOf": [record(count={"type": "integer"}), record(reply={"type": "string", "minLength": 1})]}


def read(schema, value):
    return read_reply(json.dumps({"answer": value}), record(answer=schema), {})["answer"]


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        ({"type": "array", "items": {"type": "integer"}}, [1, "2", 3.0], [1, 2, 3]),
        ({"type": ["string", "null"]}, None, None),
        ({"type": "number"}, 5, 5),
        ({"type": "string"}, {"a": "\ud800"}, '{"a": "\ufffd"}'),
        ({"type": "object"}, {"any": [1]}, {"any": [1]}),
        (CALL_OR_REPLY, {"Reply": "Done."}, {"reply": "Done."}),
    ],
)
def test_a_value_comes_back_with_the_type_of_its_schema(schema, given, expected):
    assert repr(read(schema, given)) == repr(expected)


@pytest.mark.parametrize(
    ("schema", "given", "problem"),
    [
        ({"type": "array", "items": {"type": "integer"}}, [1.5], "an item of answer must be of type integer"),
        ({"type": "boolean"}, "perhaps", "answer must be of type boolean"),
        ({"type": "array"}, None, "answer is missing"),
        (CALL_OR_REPLY, {"other": 1}, "answer has none of the keys count"),
    ],
)
def test_an_invalid_value_is_named_in_words_that_a_model_can_act_on(schema, given, problem):
    with pytest.raises(InvalidReplyError, match=f"^{problem}$"):
        read(schema, given)
