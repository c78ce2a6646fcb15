"""Continues a prompt with GPT-2, in one launch of gpt2.cg.

Needs huggingface_hub, safetensors and tokenizers. It runs on a GPU if CuPy or PyTorch has one, and otherwise, slowly,
on cgc's CPU device.
"""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy

import cgc

GRAPH = Path(__file__).with_name("gpt2.cg")
# The graph's matrices, and their names in a layer of a checkpoint.
MATRICES = {"qkv": "attn.c_attn", "merge": "attn.c_proj", "up": "mlp.c_fc", "down": "mlp.c_proj"}
# What the kernels assume. These are also the defaults of a config.json.
ARCHITECTURE = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}

ToDevice = Callable[[numpy.ndarray], Any]


class GPT2:
    """The weights on a device, and the graph that reads them. `tensors` has a checkpoint's names and layouts."""

    def __init__(
        self,
        config: dict[str, Any],
        tensors: dict[str, numpy.ndarray],
        to_device: ToDevice = numpy.asarray,
        half: bool = False,
    ) -> None:
        for key, value in ARCHITECTURE.items():
            if config.get(key, value) != value:
                raise ValueError(f"the model's {key} must be {value}, not {config[key]}")
        if config["n_embd"] != 64 * config["n_head"]:
            raise ValueError("the model's heads must be 64 wide")
        tensors = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}

        def put(array: Any, is_matrix: bool = False) -> Any:
            return to_device(numpy.ascontiguousarray(array, "float16" if half and is_matrix else "float32"))

        layers = [f"h.{layer}" for layer in range(config["n_layer"])]
        norms = [f"{layer}.{norm}" for layer in layers for norm in ("ln_1", "ln_2")] + ["ln_f"]
        self.weights = {
            "words": put(tensors["wte.weight"], is_matrix=True),
            "places": put(tensors["wpe.weight"]),
            "norms": [put([tensors[f"{norm}.weight"], tensors[f"{norm}.bias"]]) for norm in norms],
        }
        for name, stored in MATRICES.items():
            # A checkpoint has a column for each output, and the kernel reads rows.
            self.weights[name] = [put(tensors[f"{layer}.{stored}.weight"].T, is_matrix=True) for layer in layers]
            self.weights[f"{name}_bias"] = [put(tensors[f"{layer}.{stored}.bias"]) for layer in layers]
        self.vocabulary, self.context = len(tensors["wte.weight"]), len(tensors["wpe.weight"])
        self.to_device = to_device
        self.graph = cgc.jit(GRAPH, definitions={"WEIGHT": "half" if half else "float"})

    def generate(self, prompt: Sequence[int], count: int, **options: float) -> list[int]:
        """Up to `count` tokens that follow the prompt. The options are stop, temperature, top_k and seed."""
        if not 1 <= len(prompt) <= self.context:
            raise ValueError(f"the prompt must have from 1 to {self.context} tokens, not {len(prompt)}")
        if not all(0 <= token < self.vocabulary for token in prompt):
            raise ValueError("a token of the prompt is outside the vocabulary")
        padded = numpy.zeros(self.context, "int32")
        padded[: len(prompt)] = prompt
        tokens = self.to_device(padded)
        length = self.graph(**self.weights, tokens=tokens, prompt=len(prompt), count=count, **options)
        return tokens[len(prompt) : length.item()].tolist()


def fetch(model: str, file: str) -> Path:
    """One file of a model, which is a folder or a name on the Hugging Face hub."""
    if Path(model).is_dir():
        return Path(model, file).resolve(strict=True)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, file))


def find_gpu() -> ToDevice | None:
    with contextlib.suppress(ImportError, RuntimeError):
        import cupy

        if cupy.cuda.is_available():
            return cupy.asarray
    with contextlib.suppress(ImportError):
        import torch

        if torch.cuda.is_available():
            return lambda array: torch.tensor(array, device="cuda")
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name on the hub, or a folder")
    parser.add_argument("--count", type=int, default=32, help="the most tokens to add")
    parser.add_argument("--temperature", type=float, default=0, help="0 always takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=0, help="sample among only so many tokens; 0 is all")
    parser.add_argument("--seed", type=int, default=0, help="of the sampling")
    parser.add_argument("--half", action="store_true", help="keep the matrices in half precision")
    parser.add_argument("--cpu", action="store_true", help="use the CPU device, even if there is a GPU")
    args = parser.parse_args()

    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    gpu = None if args.cpu else find_gpu()
    try:
        config = json.loads(fetch(args.model, "config.json").read_text())
        tokenizer = Tokenizer.from_file(str(fetch(args.model, "tokenizer.json")))
        model = GPT2(config, load_file(fetch(args.model, "model.safetensors")), gpu or numpy.asarray, args.half)
        end = config["eos_token_id"]
        prompt = tokenizer.encode(args.prompt).ids or [end]
        model.generate(prompt, 0)  # compiles, so that the time below leaves that out
        start = time.perf_counter()
        tokens = model.generate(
            prompt, args.count, stop=end, temperature=args.temperature, top_k=args.top_k, seed=args.seed
        )
    except (OSError, ValueError, cgc.Error) as error:
        sys.exit(f"{parser.prog}: {error}")
    seconds = time.perf_counter() - start
    print(tokenizer.decode(prompt + tokens))
    print(f"{len(tokens)} tokens in {seconds:.3f} s, on the {'GPU' if gpu else 'CPU device'}", file=sys.stderr)


if __name__ == "__main__":
    main()
