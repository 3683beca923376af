"""A reviewer's correction of whether a tool changes anything."""

from governance import audit
from governance.access.actors import Actor
from governance.models import Role
from memory.database.locks import locked
from memory.errors import RefusedError
from memory.models import Tool
from memory.tools.catalogue import start_regrouping
from memory.tools.effects import effect_of


def correct_tool_effect(*, actor: Actor, tool: Tool, read_only: bool | None) -> None:
    """Overrule the tool's annotations and its name. None clears the correction."""
    actor.require(Role.REVIEWER)
    if tool.project_id != actor.project.pk:
        raise RefusedError("That is not one of this project's tools.", field="tool")
    with locked(actor.project):
        tool.refresh_from_db()
        if read_only == tool.corrected_read_only:
            return
        before = effect_of(tool)
        tool.corrected_read_only = read_only
        tool.save(update_fields=["corrected_read_only"])
        after = effect_of(tool)
        audit.record(actor, "tool.corrected", f"tool {tool.name}", before=before._asdict(), after=after._asdict())
        if after.read_only != before.read_only:
            start_regrouping(actor.project)
