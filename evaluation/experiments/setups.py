"""The options of an experiment."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Two experiments with equal setups are the same one, so asking for an unfinished one again resumes it."""

    environment: str
    strategy: str
    actor: Literal["model", "scripted"] = "model"
    phase: Literal["both", "train", "test"] = "both"
    """A `test` goes on from the project's latest training, and learns nothing."""
    parallel: int = 1
    """How many episodes run side by side. What they teach is learned once all of them have ended."""
    trials: int = 1
    """Attempts at each test task."""
    rounds: int = 1
    """Passes over the training tasks. With none, `mpr` and `mpr-hard` take the project's rules as they stand."""
    feedback: Literal["explanation", "outcome"] = "explanation"
    """What a reflection is told of a failure."""
    temperature: float = 0.0
    seed: int = 0
    options: dict[str, str] = field(default_factory=dict)
    """Keyword arguments for the environment."""
