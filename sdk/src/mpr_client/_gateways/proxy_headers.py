"""The HTTP headers that repeat parts of an MCP message. A host that speaks over standard input sends none."""

from typing import Any

from mcp.shared import inbound
from mcp.types import PROTOCOL_VERSION_META_KEY


class Headers:
    def __init__(self) -> None:
        self.negotiated_version: str | None = None
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}

    def note_tool(self, name: str, schema: object) -> None:
        """A tool's schema may ask for some of its arguments as headers too."""
        is_valid = inbound.find_invalid_x_mcp_header(schema) is None
        self._mirrored[name] = inbound.x_mcp_header_map(schema) if is_valid else {}

    def of(self, method: str, params: dict[str, Any]) -> dict[str, str]:
        """From protocol 2026-07-28 each request names its version. Earlier ones settle it with `initialize`."""
        match params.get("_meta"):
            case dict(meta) if isinstance(version := meta.get(PROTOCOL_VERSION_META_KEY), str):
                headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
            case _:
                return {inbound.MCP_PROTOCOL_VERSION_HEADER: self.negotiated_version} if self.negotiated_version else {}
        key = "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method)
        if key and isinstance(name := params.get(key), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if method == "tools/call":
                headers |= inbound.mcp_param_headers(self._mirrored.get(name, {}), params.get("arguments") or {})
        return headers
