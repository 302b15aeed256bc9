"""Compare encoding throughput with third-party libraries and with its matrix products alone."""

__lazy_modules__ = ["benchmarks.datasets", "fiadd.encoding.devices", "torch"]

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import fiadd
from benchmarks import baselines
from benchmarks.datasets import load_dataset
from benchmarks.harness import Workload, run_benchmark, run_in_subprocess
from benchmarks.synthetic import generate_posts, save_random_encoder
from fiadd.encoding.devices import select_device, select_inference_dtype
from fiadd.encoding.hub import locate_encoder

FLOAT32, HALF = "sentence-transformers, float32", "sentence-transformers, half precision"
PRODUCTS_ONLY = "fiadd's matrix products alone"
ONNX_BASELINES = {
    "OpenVINO": "openvino",
    "ONNX Runtime": "onnxruntime",
    "ONNX Runtime, int8": "onnxruntime",
}
MIN_COSINE = 0.995


class Case(NamedTuple):
    encoder: str
    text_count: int
    posts_per_text: int = 1
    max_length: int = 90
    is_batched: bool = True  # If False, each text is encoded in a separate call.
    is_bulk: bool = False  # Larger than any dataset, so the texts are synthetic. Timed once.


CASES = {
    "bert": Case("bert", 512),
    "long": Case("bert", 24, posts_per_text=8, max_length=512),
    "single": Case("bert", 24, is_batched=False),
    "roberta": Case("roberta", 256),
    "mpnet": Case("mpnet", 256),
    "xlmr": Case("xlmr", 96),
    "bulk": Case("minilm", 100_000, is_bulk=True),
}


def load_implementation(name: str, case: Case, texts: list[str], onnx_path: Path) -> Workload:
    """Return a workload that encodes `texts` with the implementation `name`."""
    encoder = fiadd.Encoder(case.encoder, max_length=case.max_length)
    if name == PRODUCTS_ONLY:
        return make_product_workload(encoder._network, texts)
    arguments = encoder.directory, case.max_length
    loaders: dict[str, Callable[[], baselines.EncodeFunction]] = {
        "fiadd": lambda: encoder.encode,
        FLOAT32: partial(baselines.load_sentence_transformer, *arguments, torch.float32),
        HALF: partial(baselines.load_sentence_transformer, *arguments, encoder.dtype),
        "OpenVINO": partial(baselines.load_openvino, *arguments, onnx_path),
        "ONNX Runtime": partial(baselines.load_onnx_runtime, *arguments, onnx_path),
        "ONNX Runtime, int8": partial(baselines.load_onnx_runtime, *arguments, onnx_path, True),
    }
    encode = loaders[name]()
    batches = [texts] if case.is_batched else [[text] for text in texts]
    return lambda: np.concatenate([encode(batch) for batch in batches])


def make_product_workload(network: Any, texts: list[str]) -> Workload:
    """Return the matrix products for the tokens of `texts`, in full batches on fiadd's workers."""
    model, tokenized = network.forward, network.tokenizer.tokenize(texts)
    token_count = sum(len(window) for text in tokenized for window in text.windows)
    batch_count = 2 * torch.get_num_threads() * (1 + token_count // (4 * network.batch_tokens))
    token_ids = torch.randint(100, (token_count // batch_count,), device=model.device)
    states = model.embeddings.word_embeddings(token_ids)

    def multiply_batch(_: object) -> torch.Tensor:
        for layer in model.layers:
            layer.query_key_value(states), layer.output_projection(states)
            output = layer.down_projection(layer.up_projection(states))
        return output[0]

    def multiply_batches() -> None:
        list(network.workers.map(multiply_batch, [[[0]]] * batch_count))

    return multiply_batches


def export_encoder(encoder: str, output_path: str) -> None:
    baselines.export_onnx(locate_encoder(encoder), Path(output_path))


def compute_min_cosines(outputs: dict[str, Any]) -> dict[str, float]:
    """Return each implementation's minimum cosine with the float32 embeddings, if those exist."""
    if FLOAT32 not in outputs:
        return {}
    normalized = {
        name: embeddings / np.linalg.norm(embeddings, axis=1)[:, None]
        for name, embeddings in outputs.items()
        if name != PRODUCTS_ONLY
    }
    return {name: (rows * normalized[FLOAT32]).sum(1).min() for name, rows in normalized.items()}


def run_case(title: str, case: Case, posts: list[str], round_count: int, use_onnx: bool) -> None:
    texts = [
        " ".join(posts[index :: case.text_count][: case.posts_per_text])
        for index in range(case.text_count)
    ]
    is_available = {"fiadd": True, FLOAT32: baselines.is_installed("sentence_transformers")}
    if select_inference_dtype(select_device()).itemsize == 2:
        is_available[HALF] = is_available[FLOAT32]
    if use_onnx:
        for name, module_name in ONNX_BASELINES.items():
            is_available[name] = baselines.is_installed("onnx", module_name)
    is_available[PRODUCTS_ONLY] = True
    with tempfile.TemporaryDirectory() as directory:
        onnx_path = Path(directory, "model.onnx")
        if any(map(is_available.get, ONNX_BASELINES)):
            run_in_subprocess(export_encoder, case.encoder, onnx_path)
        setups = {
            name: partial(load_implementation, name, case, texts, onnx_path) if available else None
            for name, available in is_available.items()
        }
        cosines = run_benchmark(
            f"Encoding: {title}",
            setups,
            round_count=1 if case.is_bulk else round_count,
            warmup_count=0 if case.is_bulk else 1,
            unit="texts",
            items_per_round=len(texts),
            metric_name="minimum cosine with float32",
            compute_metric=compute_min_cosines,
        )
    if cosines and cosines["fiadd"] < MIN_COSINE:
        sys.exit(f"The minimum cosine with float32 is {cosines['fiadd']:.4f}, below {MIN_COSINE}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--dataset", default="abuseval")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--random", type=int, metavar="TEXTS", help="synthetic texts and weights")
    options = parser.parse_args()
    if options.random:
        with tempfile.TemporaryDirectory() as directory:
            run_in_subprocess(save_random_encoder, directory, "base")
            posts = [post["text"] for post in generate_posts(options.random, 35)]
            case = Case(directory, len(posts))
            run_case("a random BERT", case, posts, options.rounds, use_onnx=False)
        return
    posts = load_dataset(options.dataset).text.sample(frac=1, random_state=0).tolist()
    for name in options.cases:
        case = CASES[name]
        texts = [p["text"] for p in generate_posts(case.text_count)] if case.is_bulk else posts
        run_case(f"{name}, {case}", case, texts, options.rounds, use_onnx=True)


if __name__ == "__main__":
    main()
