"""The optional reranker, which reads the query and a memory together.

It is a small BERT, run in NumPy: the libraries that would run it need PyTorch and an older `tokenizers` than ours.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from backstory.core.errors import BackstoryError
from backstory.models import hub
from backstory.models.embedder import Vector

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
LAYERS, HEADS, MOST_TOKENS_EACH = 6, 12, 254


class CrossEncoder:
    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        asked = self._ids(query)
        return [self._score(asked, self._ids(text)[1:]) for text in texts]

    @cached_property
    def _loaded(self) -> tuple[Any, dict[str, Vector]]:
        hub.prepare()
        try:
            from huggingface_hub import hf_hub_download
            from safetensors.numpy import load_file
            from tokenizers import Tokenizer

            tokenizer, weights = (hf_hub_download(MODEL, name) for name in ("tokenizer.json", "model.safetensors"))
        except (ImportError, OSError) as error:
            if failure := hub.proxy_failure(error):
                raise BackstoryError(f"The cross-encoder could not be downloaded. {failure}") from error
            raise BackstoryError(
                f"The cross-encoder does not load ({error}). It needs the `cross-encoder` extra and a first "
                "download. Install that, or choose the reranker `late`."
            ) from error
        named = {name.removeprefix("bert."): values for name, values in load_file(weights).items()}
        return Tokenizer.from_file(tokenizer).compile(), named

    def _ids(self, text: str) -> list[int]:
        """Returns the text's token ids, cut to length, with the marks for its start and end."""
        *ids, end = self._loaded[0].encode(text, padding=None).ids
        return [*ids[:MOST_TOKENS_EACH], end]

    def _score(self, first: list[int], second: list[int]) -> float:
        ids = first + second
        given = {"word": ids, "position": range(len(ids)), "token_type": [0] * len(first) + [1] * len(second)}
        parts = [self._loaded[1][f"embeddings.{kind}_embeddings.weight"][list(rows)] for kind, rows in given.items()]
        state = self._normed("embeddings", np.sum(parts, axis=0))
        for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
            state = self._added(f"{layer}.attention.output", self._attended(f"{layer}.attention.self", state), state)
            state = self._added(f"{layer}.output", _gelu(self._dense(f"{layer}.intermediate.dense", state)), state)
        return float(self._dense("classifier", np.tanh(self._dense("pooler.dense", state[0])))[0])

    def _attended(self, name: str, state: Vector) -> Vector:
        queries, keys, values = (
            self._dense(f"{name}.{part}", state).reshape(len(state), HEADS, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        fit = queries @ keys.swapaxes(1, 2) / keys.shape[-1] ** 0.5
        odds = np.exp(fit - fit.max(axis=-1, keepdims=True))
        return np.asarray((odds / odds.sum(axis=-1, keepdims=True) @ values).swapaxes(0, 1).reshape(state.shape))

    def _added(self, name: str, update: Vector, state: Vector) -> Vector:
        return self._normed(name, state + self._dense(f"{name}.dense", update))

    def _dense(self, name: str, state: Vector) -> Vector:
        weights = self._loaded[1]
        return state @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def _normed(self, name: str, state: Vector) -> Vector:
        weights = self._loaded[1]
        standard = (state - state.mean(axis=-1, keepdims=True)) / state.std(axis=-1, keepdims=True)
        return np.asarray(standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"])


def _gelu(values: Vector) -> Vector:
    return np.asarray(0.5 * values * (1 + np.tanh(values * (0.7978846 + 0.0356774 * values * values))))
