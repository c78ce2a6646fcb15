"""Greedy tokens a second from examples/gpt2, against its own captured graph and torch.compile.

Needs a GPU, nvcc, PyTorch and transformers. The weights are random, in GPT-2's shape. Each contender is compiled in a
process of its own, all at once; then they take turns. Every contender's tokens are checked with transformers.
"""

import argparse
import ctypes
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy
import torch
from run import Worker, stop_workers
from torch import Tensor
from torch.nn import functional

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "examples/gpt2"))
from generate import GPT2, MATRICES  # noqa: E402

LAYERS, WIDTH, HEADS, VOCABULARY, CONTEXT = 12, 768, 12, 50257, 1024
CONFIG = {"n_layer": LAYERS, "n_embd": WIDTH, "n_head": HEADS, "vocab_size": VOCABULARY, "n_positions": CONTEXT}
FIRST_TOKEN = 464
WEIGHTS = ("float", "half")
ROUNDS = 9
TUNING = multiprocessing.get_context("fork").Lock()

# Gives the tokens that follow FIRST_TOKEN.
Run = Callable[[], list[int]]


def random_checkpoint() -> dict[str, numpy.ndarray]:
    """Half precision holds each value exactly, so one reference serves both precisions."""
    generator = torch.Generator("cuda").manual_seed(0)

    def normal(*shape: int, deviation: float = 0.02, mean: float = 0) -> numpy.ndarray:
        return (mean + deviation * torch.randn(shape, generator=generator, device="cuda")).half().float().cpu().numpy()

    # Positions weigh enough that the text doesn't settle on one token.
    tensors = {"wte.weight": normal(VOCABULARY, WIDTH), "wpe.weight": normal(CONTEXT, WIDTH, deviation=1)}
    shapes = {"qkv": (WIDTH, 3 * WIDTH), "merge": (WIDTH, WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    for layer in range(LAYERS):
        for name, stored in MATRICES.items():
            tensors[f"h.{layer}.{stored}.weight"] = normal(*shapes[name], deviation=0.04)
            tensors[f"h.{layer}.{stored}.bias"] = normal(shapes[name][1])
    for norm in [f"h.{layer}.ln_{which}" for layer in range(LAYERS) for which in (1, 2)] + ["ln_f"]:
        tensors[f"{norm}.weight"], tensors[f"{norm}.bias"] = normal(WIDTH, mean=1), normal(WIDTH)
    return tensors


def replaying(step: Callable[[Tensor, Tensor], None], count: int) -> Run:
    """Captures step(tokens, position). The replays are queued without waiting, so none looks for a stop token."""
    tokens = torch.full((count + 1,), FIRST_TOKEN, dtype=torch.int32, device="cuda")
    position = torch.zeros(1, dtype=torch.int32, device="cuda")
    for _ in range(2):
        step(tokens, position.zero_())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(tokens, position)

    def run(_owner_of_arrays: Any = step) -> list[int]:
        position.zero_()
        for _ in range(count):
            graph.replay()
        return tokens[1:].tolist()

    return run


def with_cgc(model: GPT2, count: int) -> Run:
    return lambda: model.generate([FIRST_TOKEN], count)


def captured(model: GPT2, count: int) -> Run:
    weight = "half" if model.weights["words"].dtype == torch.half else "float"
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", f"-I{ROOT}", f"-DWEIGHT={weight}"]
        subprocess.run(["nvcc", *flags, ROOT / "tools/bench/gpt2_step.cu", "-o", f"{folder}/step.so"], check=True)
        library = ctypes.CDLL(f"{folder}/step.so")
    caches = [list(torch.empty(LAYERS, CONTEXT, WIDTH, device="cuda")) for _ in range(2)]
    lengths = [WIDTH, WIDTH, 3 * WIDTH, WIDTH, WIDTH, WIDTH, 4 * WIDTH, 4 * WIDTH, VOCABULARY]
    vectors = [torch.empty(length, device="cuda") for length in lengths]

    def pointers(items: list[Any]) -> Any:
        members = [ctypes.cast(pointers(x), ctypes.c_void_p) if isinstance(x, list) else x.data_ptr() for x in items]
        return (ctypes.c_void_p * len(items))(*members)

    def step(tokens: Tensor, position: Tensor) -> None:
        arrays = pointers([*model.weights.values(), tokens, position, *caches, *vectors])
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := library.step(stream, arrays, LAYERS, WIDTH, VOCABULARY):
            raise RuntimeError(f"a launch failed with CUDA error {error}")

    return replaying(step, count)


def tune_in_turns() -> None:
    """Inductor picks kernels by timing them, which other processes' timing would disturb."""
    from torch._inductor.runtime.benchmarking import benchmarker  # This starts CUDA, so it can't precede a fork.

    measure = benchmarker.benchmark_gpu

    def measure_alone(*arguments: Any, **options: Any) -> Any:
        with TUNING:
            return measure(*arguments, **options)

    benchmarker.benchmark_gpu = measure_alone


def with_torch(model: GPT2, count: int, mode: str, as_sums: bool) -> Run:
    """Its cache has only `count` rows. Inductor fuses a sum of products with its neighbours, unlike a library call."""
    tune_in_turns()
    dtype = model.weights["words"].dtype
    weights = {k: [x.to(dtype) for x in v] if isinstance(v, list) else v.to(dtype) for k, v in model.weights.items()}
    caches = [[torch.zeros(HEADS, count, 64, dtype=dtype, device="cuda") for _ in range(2)] for _ in range(LAYERS)]
    compiled = partial(torch.compile, dynamic=False, fullgraph=True, mode=mode)

    def linear(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        return (matrix * x).sum(-1) + bias if as_sums else functional.linear(x[None], matrix, bias)[0]

    def attend(query: Tensor, keys: Tensor, values: Tensor, is_seen: Tensor) -> Tensor:
        if not as_sums:
            return functional.scaled_dot_product_attention(query[None], keys[None], values[None], is_seen[None])
        scores = torch.where(is_seen, (keys * query).sum(-1) / 8, -torch.inf)
        return (scores.softmax(-1)[..., None] * values).sum(1)

    def normalise(x: Tensor, norm: Tensor) -> Tensor:
        return functional.layer_norm(x, (WIDTH,), norm[0], norm[1])

    @compiled
    def embed(tokens: Tensor, position: Tensor) -> Tensor:
        return (weights["words"][tokens[position]] + weights["places"][position])[0]

    @compiled
    def layer(x: Tensor, position: Tensor, keys: Tensor, values: Tensor, norms: list[Tensor], **parts: Any) -> Tensor:
        query, key, value = linear(normalise(x, norms[0]), *parts["qkv"]).view(3, HEADS, 1, 64)
        keys[:, position], values[:, position] = key, value
        mixed = attend(query, keys, values, torch.arange(count, device=x.device) <= position)
        x = x + linear(mixed.flatten(), *parts["merge"])
        hidden = functional.gelu(linear(normalise(x, norms[1]), *parts["up"]), approximate="tanh")
        return x + linear(hidden, *parts["down"])

    @compiled
    def pick(x: Tensor, tokens: Tensor, position: Tensor) -> None:
        x = normalise(x, weights["norms"][-1])
        logits = (weights["words"] * x).sum(-1) if as_sums else weights["words"] @ x
        position += 1
        tokens[position] = logits.argmax().int()

    def step(tokens: Tensor, position: Tensor) -> None:
        x = embed(tokens, position)
        for i, cache in enumerate(caches):
            parts = {name: (weights[name][i], weights[f"{name}_bias"][i]) for name in MATRICES}
            x = layer(x, position, *cache, weights["norms"][2 * i : 2 * i + 2], **parts)
        pick(x, tokens, position)

    return replaying(step, count)


CONTENDERS: dict[str, Callable[[GPT2, int], Run]] = {
    "cgc": with_cgc,
    "captured": captured,
    "torch.compile, libraries": partial(with_torch, mode="default", as_sums=False),
    "torch.compile, sums": partial(with_torch, mode="default", as_sums=True),
    "torch.compile, sums, max-autotune": partial(with_torch, mode="max-autotune-no-cudagraphs", as_sums=True),
}


def serve(pipe: Connection, weight: str, name: str, count: int) -> None:
    """Sends a contender's tokens once it is ready, and then the seconds of one run for each request."""
    model = GPT2(CONFIG, random_checkpoint(), lambda array: torch.from_numpy(array).cuda(), weight == "half")
    run = CONTENDERS[name](model, count)
    pipe.send(run())
    while pipe.recv():
        start = time.perf_counter()
        run()
        pipe.send(time.perf_counter() - start)


def make_checker() -> Callable[[list[int]], int]:
    """Counts the tokens that transformers, in float, would pick after those before them."""
    import transformers

    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**CONFIG)).eval()
    model.transformer.load_state_dict({name: torch.from_numpy(value) for name, value in random_checkpoint().items()})

    def check(tokens: list[int]) -> int:
        text = torch.tensor([FIRST_TOKEN, *tokens], device="cuda")
        with torch.no_grad():
            return int((model(text[None, :-1]).logits[0].argmax(-1) == text[1:]).sum())

    return check


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=256, help="how many tokens a run makes")
    parser.add_argument("--no-torch", action="store_true", help="leave out torch.compile")
    parser.add_argument("--limit", type=float, default=200, help="how many seconds the contenders may take to compile")
    options = parser.parse_args()
    if not 0 < options.count < CONTEXT:
        parser.error(f"the count must be from 1 to {CONTEXT - 1}")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    deadline = time.monotonic() + options.limit
    names = [name for name in CONTENDERS if not (options.no_torch and name.startswith("torch"))]
    workers = {(weight, name): Worker(serve, weight, name, options.count) for weight in WEIGHTS for name in names}
    try:
        check = make_checker()
        tokens = {}
        for key, worker in workers.items():
            try:
                tokens[key] = worker.answer(deadline - time.monotonic())
            except RuntimeError as error:
                print(f"{', '.join(key)}: {error}")
        rounds: dict[tuple[str, str], list[float]] = {key: [] for key in tokens}
        for _ in range(ROUNDS):
            for key, times in rounds.items():
                times.append(workers[key].ask("run", 0) / options.count * 1e6)
    finally:
        stop_workers()

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {options.count} tokens, {ROUNDS} rounds\n")
    print("| Matrices | Contender | Tokens a second | µs a token | Range | cgc's gain | Tokens that agree | Distinct |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    medians = {key: statistics.median(times) for key, times in rounds.items()}
    is_right = len(tokens) == len(workers)
    for (weight, name), median in medians.items():
        times, text = rounds[weight, name], tokens[weight, name]
        gain, agreeing = median / medians.get((weight, "cgc"), numpy.nan), check(text)
        print(
            f"| {weight} | {name} | {1e6 / median:,.0f} | {median:.1f} | {min(times):.1f} to {max(times):.1f} "
            f"| {gain:.2f} | {agreeing} | {len(set(text))} |"
        )
        # PyTorch's activations are half too, which decides some near ties the other way.
        is_right &= agreeing >= options.count * (0.9 if weight == "half" and name.startswith("torch") else 1)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
