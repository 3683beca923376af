"""A stand-in for an object that is costly to make, and often not needed."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

Value = TypeVar("Value")


class _Lazy:
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = cache(make)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._make(), name)

    def __len__(self) -> int:
        return len(self._make())

    def __bool__(self) -> bool:
        return True


def lazy(make: Callable[[], Value]) -> Value:
    """`make` is called when an attribute or the length is first read. The stand-in itself is always true."""
    return cast(Value, _Lazy(make))
