"""Whether a tool changes anything: by a reviewer's correction, else by its MCP annotations, else by its name.

The answer shapes symptoms, reflections, policy import and suggested constraints. No check depends on it.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from memory.tools.names import SCRATCHPAD_WORDS, name_words, suggests_read_only, without_namespace

if TYPE_CHECKING:  # The miner runs without a database.
    from memory.models import Project, Tool


class Effect(NamedTuple):
    read_only: bool
    source: Literal["reviewer", "annotations", "name"]


def effect_of(tool: "Tool") -> Effect:
    if tool.corrected_read_only is not None:
        return Effect(tool.corrected_read_only, "reviewer")
    if tool.declared_read_only is not None:
        return Effect(tool.declared_read_only, "annotations")
    return Effect(suggests_read_only(tool.name), "name")


class Effects:
    """`effect_of` for any tool's name. One that is not among `tools` is judged by its name."""

    def __init__(self, tools: Iterable["Tool"] = ()) -> None:
        self._read_only = {tool.name: effect_of(tool).read_only for tool in tools}

    @classmethod
    def of(cls, project: "Project") -> "Effects":
        stated = project.tools.exclude(corrected_read_only=None, declared_read_only=None)
        return cls(stated.only("project", "name", "corrected_read_only", "declared_read_only"))

    def is_read_only(self, tool: str) -> bool:
        return self._read_only.get(tool, suggests_read_only(tool))

    def is_scratchpad(self, tool: str) -> bool:
        """Whether a tool, such as `think`, changes nothing and looks nothing up either."""
        return self.is_read_only(tool) and not SCRATCHPAD_WORDS.isdisjoint(name_words(without_namespace(tool)))


BY_NAME = Effects()
