"""One conversation, written in each format: two look-ups at once, then a refund that the tool refuses."""

import io
import json

from memory.episodes.records import EpisodeRecord, Rejected
from memory.episodes.transcripts import index_calls
from memory.readers import read_stream, unread

SYSTEM, ASK, SORRY = "Be brief.", "Refund my café order.", "It is too late for that."
TURNS = [
    [("c1", "get_order", {"id": "A"}, '{"total": 5}'), ("c2", "get_order", {"id": "B"}, '{"total": 7}')],
    [("c3", "refund", {"id": "A", "amount": 5}, "Error: too late")],
]
CALLS = [
    (3, "get_order", {"id": "A"}, '{"total": 5}', "ok"),
    (3, "get_order", {"id": "B"}, '{"total": 7}', "ok"),
    (6, "refund", {"id": "A", "amount": 5}, "Error: too late", "failed"),
]
TRACE = "0af7651916cd43dd8448eb211c80319c"
NOON = 1_715_774_400 * 10**9


def calls_of(record):
    return [(c.step, c.tool, c.args, c.result_text, c.status) for c in index_calls(record.messages)]


def warnings_of(record):
    return record.warnings + unread.in_steps(record.messages, index_calls(record.messages))


def read(data, name="file"):
    """The episodes and the rejections of a file's bytes or text, or of a value written as JSON."""
    if not isinstance(data, bytes | str):
        data = json.dumps(data)
    items = list(read_stream(io.BytesIO(data.encode() if isinstance(data, str) else data), name))
    return [i for i in items if isinstance(i, EpisodeRecord)], [i for i in items if isinstance(i, Rejected)]


def read_one(data):
    [record], rejected = read(data)
    assert rejected == []
    return record


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def conversation(say, ask, answer):
    """`say(role, text)` writes a message; `ask(turn)` and `answer(turn)` write a list of them."""
    middle = [message for turn in TURNS for message in (*ask(turn), *answer(turn))]
    return [say("system", SYSTEM), say("user", ASK), *middle, say("assistant", SORRY)]


def said(role, text):
    return {"role": role, "content": text}


def chat_call(call_id, tool, args):
    return {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}


def chat():
    return conversation(
        said,
        lambda turn: [{"role": "assistant", "tool_calls": [chat_call(*call[:3]) for call in turn]}],
        lambda turn: [{"role": "tool", "tool_call_id": i, "content": result} for i, _, _, result in turn],
    )


def tau_record(task=7):
    actions = [{"name": "get_order", "kwargs": {"id": "A"}}]
    info = {"task": {"actions": actions, "instruction": "Ask for a refund."}, "reward_info": {"reward": 0.0}}
    return {"task_id": task, "trial": 0, "reward": 0.0, "info": info, "traj": chat()}


def tau2_results(count=1):
    messages = conversation(
        said,
        lambda turn: [
            {"role": "assistant", "tool_calls": [{"id": i, "name": tool, "arguments": a} for i, tool, a, _ in turn]}
        ],
        lambda turn: [{"role": "tool", "id": i, "content": result, "error": False} for i, _, _, result in turn],
    )
    actions = [
        {"requestor": "assistant", "name": "get_order", "arguments": {"id": "A"}},
        {"requestor": "user", "name": "restart_phone", "arguments": {}},
    ]
    grading = {"reward": 0.0, "nl_assertions": [{"nl_assertion": "Refuses", "met": False, "justification": "Tried"}]}
    simulation = {"task_id": "7", "termination_reason": "user_stop", "reward_info": grading, "messages": messages}
    return {
        "info": {"environment_info": {"policy": "No late refunds."}},
        "tasks": [{"id": "7", "evaluation_criteria": {"actions": actions}}],
        "simulations": [{"id": f"s{trial}", "trial": trial, **simulation} for trial in range(count)],
    }


def responses():
    items = conversation(
        lambda role, text: {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]},
        lambda turn: [
            {"type": "reasoning", "summary": []},
            *({"type": "function_call", "call_id": i, "name": t, "arguments": json.dumps(a)} for i, t, a, _ in turn),
        ],
        lambda turn: [{"type": "function_call_output", "call_id": i, "output": result} for i, _, _, result in turn],
    )
    return {"instructions": SYSTEM, "input": items[1:]}


def anthropic():
    messages = conversation(
        said,
        lambda turn: [said("assistant", [{"type": "tool_use", "id": i, "name": t, "input": a} for i, t, a, _ in turn])],
        lambda turn: [
            said(
                "user",
                [
                    {"type": "tool_result", "tool_use_id": i, "content": [{"type": "text", "text": r}]}
                    for i, *_, r in turn
                ],
            )
        ],
    )
    return {"system": [{"type": "text", "text": SYSTEM}], "messages": messages[1:]}


def langchain_messages():
    from langchain_core.messages import convert_to_messages

    return convert_to_messages([{"content": "", **message} for message in chat()])


def langgraph_thread():
    return {"values": {"messages": [message.model_dump() for message in langchain_messages()]}, "tasks": []}


def langchain_constructors():
    return [message.to_json() for message in langchain_messages()]


def langchain_envelopes():
    from langchain_core.messages import messages_to_dict

    return messages_to_dict(langchain_messages())


def atif():
    steps = [
        {
            "source": "agent",
            "message": "",
            "tool_calls": [{"tool_call_id": i, "function_name": tool, "arguments": a} for i, tool, a, _ in turn],
            "observation": {"results": [{"source_call_id": i, "content": result} for i, _, _, result in turn]},
        }
        for turn in TURNS
    ]
    opening = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": ASK}]
    return {
        "schema_version": "ATIF-v1.6",
        "agent": {},
        "steps": [*opening, *steps, {"source": "agent", "message": SORRY}],
    }


def span(number, attributes, *, start=None, end=None, parent=1, trace=TRACE, **more):
    """A flat span, which by default starts `number` seconds after noon and takes half a second."""
    start = number if start is None else start
    return {
        "trace_id": trace,
        "span_id": f"{number:016x}",
        "parent_span_id": f"{parent:016x}" if parent else None,
        "name": "span",
        "start_time": NOON + int(start * 10**9),
        "end_time": NOON + int((start + 0.5 if end is None else end) * 10**9),
        "attributes": attributes,
        **more,
    }


def traced(model, tool):
    """The attributes of each span in turn: `model(inputs, output)`, and `tool(id, name, arguments, result)`."""
    messages = chat()
    calls = {call[0]: call for turn in TURNS for call in turn}
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            yield model(messages[:index], message)
        elif message["role"] == "tool":
            yield tool(*calls[message["tool_call_id"]])


def spans_of(attribute_sets):
    return [span(1, {}, end=60, parent=None), *(span(n, each) for n, each in enumerate(attribute_sets, 2))]


def parts(message):
    if message["role"] == "tool":
        content = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    elif "tool_calls" in message:
        content = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message["tool_calls"]]
    else:
        content = [{"type": "text", "content": message["content"]}]
    return {"role": message["role"], "parts": content}


def genai_model(inputs, output):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([parts(message) for message in inputs]),
        "gen_ai.output.messages": json.dumps([parts(output)]),
    }


def genai_tool(_, name, args, result):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(args),
        "gen_ai.tool.call.result": result,
    }


def genai():
    return spans_of(traced(genai_model, genai_tool))


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, inner in items for name, leaf in flattened(f"{prefix}.{key}", inner).items()}


def genai_indexed():
    def model(inputs, output):
        return {"gen_ai.system": "x"} | flattened("gen_ai.prompt", inputs) | flattened("gen_ai.completion", [output])

    return spans_of(traced(model, lambda *_: {}))


def genai_events():
    def event(message):
        fields = {key: json.dumps(value) if key == "tool_calls" else value for key, value in message.items()}
        return {"name": f"gen_ai.{message['role']}.message", "attributes": fields}

    def model(inputs, output):
        return [*map(event, inputs), {"name": "gen_ai.choice", "attributes": {"message": json.dumps(output)}}]

    turns = filter(None, traced(model, lambda *_: None))
    return [span(n, {"gen_ai.operation.name": "chat"}, events=events) for n, events in enumerate(turns, 2)]


def openinference_model(inputs, output):
    def wrapped(message):
        return {"message": {**message, "tool_calls": [{"tool_call": call} for call in message.get("tool_calls", [])]}}

    exchange = {"input_messages": list(map(wrapped, inputs)), "output_messages": [wrapped(output)]}
    return {"openinference.span.kind": "LLM"} | flattened("llm", exchange)


def openinference():
    def tool(_, name, args, result):
        return {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": repr(args), "output.value": result}

    return spans_of(traced(openinference_model, tool))


def otlp(flat):
    spans = [
        {
            "traceId": each["trace_id"],
            "spanId": each["span_id"],
            "parentSpanId": each["parent_span_id"] or "",
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in each["attributes"].items()],
        }
        for each in flat
    ]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "tests"}, "spans": spans}]}]}


def langfuse_observations():
    steps = traced(
        lambda inputs, output: {"type": "GENERATION", "input": json.dumps(inputs), "output": json.dumps(output)},
        lambda _, name, args, result: {"type": "TOOL", "name": name, "input": args, "output": result},
    )
    return [
        {"id": f"o{number}", "traceId": TRACE, "startTime": f"2024-05-15T12:00:0{number}.000Z", **step}
        for number, step in enumerate(steps)
    ][::-1]


def langfuse(**trace):
    return {"trace": {"id": TRACE, **trace}, "observations": langfuse_observations()}
