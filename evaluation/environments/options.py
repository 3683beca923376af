"""The options that built-in environments share: switches, a file of tasks, and the share to train on."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from evaluation.environments import Task
from memory.episodes.records import Rejected
from memory.errors import RefusedError
from memory.formats.json_stream import Scanner
from memory.readers.sources import Source
from memory.readers.splitter import split_text

T = TypeVar("T")


def is_on(name: str, value: str) -> bool:
    if value.lower() not in ("yes", "true", "1", "no", "false", "0"):
        raise RefusedError(f"{name} must be yes or no.", field=name)
    return value.lower() in ("yes", "true", "1")


def split_tasks(names: Sequence[str], train: str) -> list[Task]:
    """Set `train` of the tasks aside for training, always the same ones. By default that is a fifth."""
    train = train or str(min(math.ceil(len(names) / 5), len(names) - 1))
    if not train.isdecimal() or int(train) >= len(names):
        raise RefusedError(f"train must be a whole number below {len(names)}, the count of tasks.", field="train")
    training = set(Random(0).sample(names, int(train)))
    return [Task(name, "train" if name in training else "test") for name in names]


def read_tasks(file: str, limit: str, parse: Callable[[dict[str, Any]], T]) -> list[T]:
    """Parse the first `limit` records of a JSON or JSON Lines file. One bad record refuses the file."""
    if limit and not (limit.isdecimal() and int(limit)):
        raise RefusedError("limit must be a whole number above 0.", field="limit")
    tasks = []
    for where, record in islice(_records(Path(file).expanduser()), int(limit) if limit else None):
        try:
            tasks.append(parse(record))
        except KeyError as error:
            raise RefusedError(f"{where} has no {error.args[0]}.", field="file") from error
        except (TypeError, ValueError) as error:
            raise RefusedError(f"{where} is not laid out as published: {error}.", field="file") from error
    if not tasks:
        raise RefusedError(f"{file} holds no tasks.", field="file")
    return tasks


def text_field(record: dict[str, Any], name: str) -> str:
    if not isinstance(text := record[name], str):
        raise TypeError(f"{name} must be text")
    return text


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.", field="file") from error
    with stream:
        source = Source(stream)
        for item in split_text(Scanner(source.chunks()), path.name):
            if isinstance(item, Rejected):
                raise RefusedError(f"{item.where}: {source.error or item.reason}", field="file")
            if not isinstance(item.value, dict):
                raise RefusedError(f"{item.where} is not a JSON object.", field="file")
            yield item
        if source.error:
            raise RefusedError(f"{path.name}: {source.error}", field="file")
