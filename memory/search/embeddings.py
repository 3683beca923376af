"""Sentence vectors from all-MiniLM-L6-v2. Where the model cannot be had, callers get None and fall back on words."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Max
from numpy.typing import NDArray

from memory.jobs import heartbeat
from memory.models import SPEC_FIELDS, Episode, EpisodeEmbedding, RuleContent, RuleEmbedding, RuleVersion, Tool
from memory.text import storable

logger = logging.getLogger(__name__)

Vectors = NDArray[np.float32]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
MAX_TOKENS = 256
RETRY_SECONDS = 600
RETRY_CACHE_SECONDS = 10
BACKGROUND_SECONDS = 4
BATCH = 50
# Few enough words to stay within MAX_TOKENS.
DESCRIPTION_CHARACTERS = 400
WINDOW_WORDS = 150
MAX_WINDOWS = 4
SITUATION_WEIGHT = 2 / 3


class _Encoder:
    def __init__(self, *, download: bool) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from tokenizers import Tokenizer, Truncation

        def fetch(name: str) -> str:
            cached = try_to_load_from_cache(REPOSITORY, name)
            return (
                cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, name, local_files_only=not download)
            )

        tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
        # Its file pads and cuts every text to 128 tokens.
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        self.tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(fetch("onnx/model_quantized.onnx"), options)

    def encode(self, text: str) -> Any:
        """One text at a time: a quantized model scales by its whole batch, so neighbours would move a vector."""
        ids = np.array([self.tokenizer.encode(storable(text[: MAX_TOKENS * 10])).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return _unit(self.session.run(None, inputs)[0][0].mean(axis=0))


class _Loader:
    """Loads the model once. A failed download is not tried again for a while."""

    def __init__(self) -> None:
        self.encoder: _Encoder | None = None
        self.problem = ""
        self._retry_at = {True: 0.0, False: 0.0}
        self._locks = {True: threading.Lock(), False: threading.Lock()}

    def load(self, *, download: bool) -> _Encoder | None:
        if self.encoder:
            return self.encoder
        with self._locks[download]:
            if self.encoder is None and time.monotonic() >= self._retry_at[download]:
                try:
                    self.encoder, self.problem = _Encoder(download=download), ""
                except Exception as error:  # The hub, the tokenizer and the runtime share no base class.
                    self._retry_at[download] = time.monotonic() + (RETRY_SECONDS if download else RETRY_CACHE_SECONDS)
                    if download:
                        self.problem = f"{REPOSITORY} could not be loaded ({type(error).__name__})."
                        logger.warning("%s Search ranks by words alone. The cause: %.300s", self.problem, error)
        return self.encoder


_loader = _Loader()


def embed(texts: Sequence[str], *, download: bool = True) -> Vectors | None:
    """One unit vector for each text. A request that must answer quickly passes `download=False`."""
    if settings.MPR_EMBEDDINGS == "off" or (encoder := _loader.load(download=download)) is None:
        return None
    return np.array([encoder.encode(text) for text in texts], dtype=np.float32).reshape(-1, DIMENSIONS)


def stand_in_triggers(rules: Sequence[RuleVersion]) -> list[str]:
    """For each rule that has no TRIGGER, its tool's description, which says when the tool is wanted."""
    wanted = {(rule.project_id, rule.tool) for rule in rules if rule.tool and not rule.spec["trigger"]}
    tools = Tool.objects.filter(project__in={pk for pk, _ in wanted}, name__in={name for _, name in wanted})
    described = {(pk, name): text for pk, name, text in tools.values_list("project", "name", "description")}
    return [
        "" if rule.spec["trigger"] else described.get((rule.project_id, rule.tool), "")[:DESCRIPTION_CHARACTERS]
        for rule in rules
    ]


def embed_rules(rules: Sequence[RuleVersion], *, download: bool = True) -> Vectors | None:
    """One unit vector for each rule, weighted towards its tool, title and TRIGGER, which requests resemble most.

    The rest of the spec is read in windows, since the model sees only the start of a long text.
    """
    if embed([], download=download) is None:
        return None
    return np.array(list(map(_rule_vector, rules, stand_in_triggers(rules))), dtype=np.float32).reshape(-1, DIMENSIONS)


def _rule_vector(rule: RuleContent, stand_in: str) -> Any:
    situation = "\n".join([rule.tool.replace("_", " "), rule.title, rule.spec["trigger"] or stand_in])
    words = " ".join(rule.spec[name] for name in SPEC_FIELDS if name != "trigger").split()
    windows = [" ".join(words[start : start + WINDOW_WORDS]) for start in range(0, len(words), WINDOW_WORDS)]
    vectors = embed([situation, *(windows[:MAX_WINDOWS] or [situation])], download=False)
    assert vectors is not None
    return _unit(SITUATION_WEIGHT * vectors[0] + (1 - SITUATION_WEIGHT) * _unit(vectors[1:].mean(axis=0)))


def _unit(vector: Any) -> Any:
    return vector / np.linalg.norm(vector)


def from_bytes(vectors: Iterable[bytes | memoryview]) -> Vectors:
    return np.frombuffer(b"".join(vectors), dtype=np.float32).reshape(-1, DIMENSIONS)


def embed_new_text() -> None:
    """Spend a few seconds on the rules, and then the episodes, that have no vector yet."""
    available = embed([]) is not None
    heartbeat.beat(heartbeat.EMBEDDINGS, _loader.problem)
    stop_at = time.monotonic() + BACKGROUND_SECONDS
    while available and time.monotonic() < stop_at:
        if versions := list(RuleVersion.objects.active().filter(embedding=None).order_by("-pk")[:BATCH]):
            store_rule_vectors(versions)
        elif requests := _requests_without_vectors():
            _store(EpisodeEmbedding, list(requests), embed(list(requests.values())))
        else:
            return


def store_rule_vectors(versions: Sequence[RuleVersion]) -> None:
    if (vectors := embed_rules(versions)) is not None:
        _store(RuleEmbedding, [version.pk for version in versions], vectors)


def _requests_without_vectors() -> dict[int, str]:
    # Looking only near the newest vector keeps this from scanning every episode each time.
    newest = EpisodeEmbedding.objects.aggregate(pk=Max("pk"))["pk"] or 0
    episodes = Episode.objects.filter(pk__gt=newest - 2000, embedding=None, erased_at=None).order_by("pk")
    return dict(episodes.values_list("pk", "request")[:BATCH])


def _store(table: type[RuleEmbedding] | type[EpisodeEmbedding], pks: list[int], vectors: Vectors | None) -> None:
    assert vectors is not None
    rows: list[Any] = [table(pk=pk, vector=vector.tobytes()) for pk, vector in zip(pks, vectors, strict=True)]
    try:
        with transaction.atomic():
            table.objects.bulk_create(rows, ignore_conflicts=True)
    except IntegrityError:
        logger.info("A row was deleted while its vector was being made.")
