"""A sentence embedding model in ONNX, from a folder or by name from Hugging Face."""

from __future__ import annotations

import logging
import os
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from lanemem.errors import LanememError

Vectors = NDArray[np.float32]

# In order of preference.
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 256


class Model:
    def __init__(self, name: str, *, download: bool) -> None:
        try:
            weights = _find_weights(name, download)
            vocabulary = weights and _find(name, "tokenizer.json", download)
            if not (weights and vocabulary):
                raise LookupError("it has no model.onnx and tokenizer.json, or is not downloaded yet")
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # Lanes need the other cores.
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(str(vocabulary))
            tokenizer.padding = None
            tokenizer.truncation = Truncation(max_length=_MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # Neither library has a base class for its errors.
            raise LanememError(f"the model {name!r} cannot be loaded ({str(error)[:200]}).") from None
        self._inputs = [given.name for given in self._session.get_inputs()]
        # Changes whenever the weights do, under the same name too.
        self.identity = f"{name} {weights.stat().st_size} {weights.stat().st_mtime_ns}"

    def embed(self, text: str) -> Vectors:
        """One text at a time: a quantised model's result depends on what else is in its batch."""
        tokens = np.array([self._tokenizer.encode(text[: 16 * _MOST_TOKENS]).ids], dtype=np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        batch, *_ = self._session.run(None, {name: inputs[name] for name in self._inputs})
        vector = batch[0]
        if vector.ndim == 2:  # The model gives one for each token.
            vector = vector.mean(axis=0)
        return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


def _find_weights(name: str, download: bool) -> Path | None:
    for file in _WEIGHTS:
        if weights := _find(name, file, download):
            return weights
    return None


def _find(name: str, file: str, download: bool) -> Path | None:
    folder = Path(name).expanduser()
    if folder.is_dir() or name.startswith((os.sep, ".", "~")):
        if (folder / file).is_file():
            return folder / file
        return None
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(name, file)
    if isinstance(cached, str):
        return Path(cached)
    if not download or cached is not None:  # The cache also remembers which files a model lacks.
        return None
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except huggingface_hub.errors.EntryNotFoundError:
        return None
