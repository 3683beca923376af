"""Lists, as `{next, previous, results}`, newest first."""

from typing import Any

from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination

from memory.errors import RefusedError

MAX_LIMIT = 200


class Pages(CursorPagination):
    """Cursors keep a page's cost flat, and skip no row while others are being added."""

    ordering = "-id"
    page_size = 50
    page_size_query_param = "limit"
    max_page_size = MAX_LIMIT

    def get_page_size(self, request: Any) -> int:
        text = request.query_params.get("limit") or str(self.page_size)
        if not text.isdecimal() or len(text) > 18 or int(text) < 1:
            raise RefusedError(f"limit must be a whole number from 1 to {MAX_LIMIT}.", field="limit")
        return min(int(text), MAX_LIMIT)

    def decode_cursor(self, request: Any) -> Cursor | None:
        try:
            cursor = super().decode_cursor(request)
            if cursor and cursor.position is not None:
                int(cursor.position)
        except (NotFound, ValueError):
            raise RefusedError("cursor must come from a list's next or previous link.", field="cursor") from None
        return cursor
