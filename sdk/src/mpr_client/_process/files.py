"""The client's files: where they are kept, and how they are written."""

import hashlib
import os
from pathlib import Path


def folder_for(url: str, token: str, cache_dir: str | os.PathLike[str] | None) -> Path:
    """Each server and token has its own folder, so that one project's rules and uploads never reach another."""
    key = hashlib.sha256(f"{url}\n{token}".encode()).hexdigest()[:32]
    return (_default_root() if cache_dir is None else Path(cache_dir)).absolute() / key


def write_private(path: Path, content: bytes) -> None:
    """Replace the file in one step, readable by its owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _default_root() -> Path:
    if data_dir := os.environ.get("MPR_DATA_DIR"):
        return Path(data_dir, "client")
    # Path.home() raises for a container's user who has no home folder.
    home_cache = os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or home_cache, "mpr-client")
