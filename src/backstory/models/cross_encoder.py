"""The optional reranker, which reads the query and a memory together."""

import importlib
import os
import threading
from collections.abc import Sequence
from typing import Any

from backstory.errors import BackstoryError

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CrossEncoder:
    """Loaded at first use, since it brings in PyTorch."""

    def __init__(self) -> None:
        self._model: Any = None
        self._lock = threading.Lock()

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        with self._lock:
            self._model = self._model or _load()
            pairs = [(query, text) for text in texts]
            return [float(score) for score in self._model.predict(pairs, 8, show_progress_bar=False)]


def _load() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        return importlib.import_module("sentence_transformers").CrossEncoder(MODEL, device="cpu")
    except (ImportError, OSError) as error:
        raise BackstoryError(
            f"The cross-encoder does not load ({error}). It needs the `cross-encoder` extra and a first "
            "download. Install that, or run `backstory config unset recall.reranker`."
        ) from error
