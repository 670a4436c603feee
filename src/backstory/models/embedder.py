"""Turns text into vectors with an ONNX model."""

import os

import numpy as np
from numpy.typing import NDArray

from backstory.errors import BackstoryError
from backstory.models.files import ModelFiles

Vector = NDArray[np.float32]
# What the default model was trained on. A passage is shorter.
MOST_TOKENS = 256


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
        options.log_severity_level = 3
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(files.tokenizer).compile()
            self._truncation = tokenizers.Truncation(MOST_TOKENS)
            self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
            self._inputs = [given.name for given in self._session.get_inputs()]
            self.dimensions = len(self.embed("probe"))
        except Exception as error:  # Neither library has a base class for its errors.
            raise BackstoryError(
                f"The embedding model in {files.tokenizer.parent} does not load ({error}). Recall uses "
                "keywords only. Name another with `backstory config set embedder`."
            ) from error

    def embed(self, text: str) -> Vector:
        """One text at a time: a batch is no faster, and changes what an int8 model returns."""
        ids = np.array([self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids])
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        by_token = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        mean: Vector = by_token.mean(axis=0)
        return mean / np.float32(np.linalg.norm(mean))
