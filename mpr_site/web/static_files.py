"""The address of the static files. It holds a digest of their content, so browsers can cache them for good."""

import hashlib
from importlib.metadata import version
from pathlib import Path


def static_url(folder: Path) -> str:
    digest = hashlib.sha256(version("django-htmx").encode())
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest.update(path.read_bytes())
    return f"/static/{digest.hexdigest()[:12]}/"
