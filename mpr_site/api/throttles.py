"""Limits on how often one token may ask, and how often one address may try a wrong token."""

import math
import time

from django.core.cache import caches
from rest_framework.exceptions import Throttled

WINDOW_SECONDS = 60


def throttle(key: str, *, per_minute: int) -> None:
    """Count a request, and refuse it once this minute has had its share.

    Each web process counts for itself, so that the API does not fail with a shared store. DRF's throttles keep the
    time of every request, which is slow at thousands a minute.
    """
    window, elapsed = divmod(time.time(), WINDOW_SECONDS)
    counts, name = caches["default"], f"throttle:{key}:{window:.0f}"
    counts.add(name, 0, timeout=2 * WINDOW_SECONDS)
    if counts.incr(name) > per_minute:
        raise Throttled(math.ceil(WINDOW_SECONDS - elapsed), f"The limit is {per_minute:,} such requests a minute.")
