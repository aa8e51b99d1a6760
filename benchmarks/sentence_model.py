"""Embed sentences with all-MiniLM-L6-v2. This runs on Python 3.14, as `Peer("onnxruntime", embed, texts)`."""

from collections.abc import Sequence
from itertools import batched
from types import ModuleType

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of sentence-transformers/all-MiniLM-L6-v2


def embed(onnxruntime: ModuleType, sentences: Sequence[str]) -> np.ndarray:
    # Only the Python 3.14 environment has these, and it has no `lazy import`.
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    model, batches = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx")), []
    for batch in batched(sentences, 16, strict=False):
        encoded = tokenizer.encode_batch(list(batch))
        ids, mask = np.array([one.ids for one in encoded]), np.array([one.attention_mask for one in encoded])
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        batches.append((tokens * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True))
    return np.concatenate(batches).astype(np.float32)
