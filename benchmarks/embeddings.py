"""Real sentence embeddings: all-MiniLM-L6-v2 over the docstrings of the installed Python packages.

Make them once, in a few minutes: `pip install ".[embeddings]" && python -m benchmarks.embeddings`.
"""

import ast
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Unavailable

FILE = Path(__file__).with_suffix(".npy")
MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of sentence-transformers/all-MiniLM-L6-v2
ROWS, QUERIES = 50_000, 4000


def load() -> tuple[np.ndarray, np.ndarray]:
    if not FILE.exists():
        raise Unavailable("run python -m benchmarks.embeddings first")
    vectors = np.load(FILE)
    return vectors[QUERIES:], vectors[:QUERIES]


def _sentences() -> Iterator[str]:
    packages = Path(sysconfig.get_path("purelib"))
    for path in sorted(packages.rglob("*.py")):
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError, ValueError:
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                yield from re.findall(
                    r"[A-Z][\w ,'()-]{25,120}\.", " ".join((ast.get_docstring(node) or "").split())
                )


def main() -> None:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    random, sentences = np.random.default_rng(7), sorted(set(_sentences()))
    if len(sentences) < ROWS + QUERIES:
        raise SystemExit(f"found only {len(sentences):,} sentences: install the extra `bench` too")
    # By length, so that a batch needs little padding.
    chosen = sorted((sentences[i] for i in random.permutation(len(sentences))[: ROWS + QUERIES]), key=len)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    model, batches = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx")), []
    for start in range(0, len(chosen), 16):
        encoded = tokenizer.encode_batch(chosen[start : start + 16])
        ids, mask = np.array([one.ids for one in encoded]), np.array([one.attention_mask for one in encoded])
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        batches.append((tokens * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True))
    np.save(FILE, random.permutation(np.concatenate(batches).astype(np.float32)))


if __name__ == "__main__":
    main()
