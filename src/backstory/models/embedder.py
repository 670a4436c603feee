"""Turns text into vectors with an ONNX model: one for the whole, and one for each word."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from backstory.core.errors import BackstoryError
from backstory.models.files import ModelFiles

Vector = NDArray[np.float32]
Signs = NDArray[np.uint64]
# The default model was trained on this many. A passage is shorter.
MOST_TOKENS = 256
# Every word leaves the model leaning the same way. The mean over this text is taken off before the sign is.
_ORDINARY_TEXT = (
    "The build failed after we upgraded the database driver, so I pinned the version and ran the tests again.",
    "Can you explain why this function returns an empty list when the user has no account?",
    "She travelled to the coast last summer with her family, and painted the harbour every morning.",
    "Prices rose quickly, people complained, and the council finally agreed to repair the old bridge.",
    "Thanks! That sounds wonderful. What music, books or games do your friends enjoy most?",
    "Error 404: config.yaml not found in /srv/app. Set the environment variable, then restart the server.",
)
_WORD = re.compile(r" ?(?:[^\W_]{1,100}|\S)")


@dataclass(frozen=True, slots=True)
class Encoding:
    vector: Vector
    words: list[str]
    signs: Signs  # A row for each word.


def signs_of(vectors: NDArray[np.floating | np.int8]) -> Signs:
    """Packs the sign of each dimension into one bit, padded to whole 64-bit words."""
    packed = np.packbits(vectors > 0, axis=-1)
    padded = np.zeros((*packed.shape[:-1], -(-packed.shape[-1] // 8) * 8), np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded.view(np.uint64)


class Embedder:
    def __init__(self, files: ModelFiles) -> None:
        # ONNX Runtime reports to its maker unless this is set before it loads.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # One text is too little work to share out, and the arena would keep the peak for ever.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        # This is a tenth faster, and the vectors hardly move.
        options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
        options.log_severity_level = 3
        self._pieces = lru_cache(maxsize=20_000)(self._tokenized)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(files.tokenizer).compile()
            self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
            self._inputs = [given.name for given in self._session.get_inputs()]
            self._frame = self._tokenizer.encode("", padding=None).ids
            self._commonest, self._unknown = self._pieces(" the")[-1], self._pieces("\U0001f9ff")[-1]
            self._lean = np.concatenate([self._run(text)[2] for text in _ORDINARY_TEXT]).mean(axis=0)
        except Exception as error:  # Neither library has a base class for its errors.
            raise BackstoryError(
                f"The embedding model in {files.tokenizer.parent} does not load ({error}). Recall uses "
                "keywords only. Name another with `backstory config set embedder`."
            ) from error
        self.dimensions = len(self._lean)

    def encode(self, text: str) -> Encoding:
        vector, words, by_word = self._run(text)
        return Encoding(vector, words, signs_of(by_word - self._lean))

    def rank(self, word: str) -> int | None:
        """Returns a word's place in the vocabulary (common words first), or None if it is not there whole."""
        pieces = self._pieces(" " + word)
        return abs(pieces[0] - self._commonest) + 1 if len(pieces) == 1 and self.reads(word) else None

    def reads(self, word: str) -> bool:
        """Tells whether the model knows a word. It can only spell out those of a language that it was not taught."""
        pieces = self._pieces(" " + word)
        bytes_each = len(word.encode()) / max(len(pieces), 1)
        return self._unknown not in pieces and (len(pieces) == 1 or bytes_each > (2.4 if word.isascii() else 3.2))

    def _tokenized(self, word: str) -> list[int]:
        return list(self._tokenizer.encode(word, padding=None, add_special_tokens=False).ids)

    def _run(self, text: str) -> tuple[Vector, list[str], Vector]:
        """Embeds one text and its words. A batch is no faster, and changes what an int8 model returns."""
        ids, starts, words = self._frame[:1], [], []
        for word in _WORD.findall(" " + text):
            pieces = self._pieces(word)[: MOST_TOKENS - 1 - len(ids)]
            if pieces:
                starts.append(len(ids))
                words.append(word.lstrip())
                ids += pieces
        row = np.array([ids + self._frame[1:]])
        known = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        by_token = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        mean = by_token.mean(axis=0)
        sums = np.add.reduceat(by_token[: len(ids)], np.array(starts, int))
        by_word = sums / np.diff([*starts, len(ids)])[:, None]
        spoken = [place for place, word in enumerate(words) if word.isalnum()]
        return mean / np.linalg.norm(mean), [words[place] for place in spoken], by_word[spoken].astype(np.float32)
