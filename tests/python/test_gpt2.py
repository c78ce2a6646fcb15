"""examples/gpt2, against NumPy with a tiny random model, and against transformers with a real one."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import cgc

SCRIPT = Path(__file__).parents[2] / "examples/gpt2/generate.py"
GPT2 = runpy.run_path(str(SCRIPT))["GPT2"]
LAYERS, WIDTH, VOCABULARY, CONTEXT = 2, 128, 37, 7
CONFIG = {"n_layer": LAYERS, "n_embd": WIDTH, "n_head": WIDTH // 64}
PROMPT = [36, 0]


@pytest.fixture(scope="module")
def tensors():
    """Half precision holds each value exactly."""
    random = numpy.random.default_rng(10)

    def normal(shape, deviation, mean=0):
        return random.normal(mean, deviation, shape).astype("float16").astype("float32")

    tensors = {"wte.weight": normal((VOCABULARY, WIDTH), 0.1), "wpe.weight": normal((CONTEXT, WIDTH), 1)}
    for layer in range(LAYERS):
        for name, (rows, columns) in {
            "attn.c_attn": (WIDTH, 3 * WIDTH),
            "attn.c_proj": (WIDTH, WIDTH),
            "mlp.c_fc": (WIDTH, 4 * WIDTH),
            "mlp.c_proj": (4 * WIDTH, WIDTH),
        }.items():
            tensors[f"h.{layer}.{name}.weight"] = normal((rows, columns), 1.5 / rows**0.5)
            tensors[f"h.{layer}.{name}.bias"] = normal(columns, 0.5)
    for norm in [f"h.{layer}.ln_{which}" for layer in range(LAYERS) for which in (1, 2)] + ["ln_f"]:
        tensors[f"{norm}.weight"], tensors[f"{norm}.bias"] = normal(WIDTH, 0.3, 1), normal(WIDTH, 0.3)
    return tensors


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def to_device(request):
    return numpy.asarray if request.param == "cpu" else request.getfixturevalue("cupy").asarray


@pytest.fixture(scope="module")
def model(tensors, to_device):
    return GPT2(CONFIG, tensors, to_device)


def next_logits(tensors, tokens):
    """With no cache, in double precision."""

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / numpy.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def linear(x, name):
        return x @ tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    n = len(tokens)
    x = tensors["wte.weight"][tokens].astype("float64") + tensors["wpe.weight"][:n]
    for h in [f"h.{layer}" for layer in range(LAYERS)]:
        q, k, v = linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn").reshape(n, 3, -1, 64).transpose(1, 2, 0, 3)
        weights = numpy.tril(numpy.exp(q @ k.mT / 8))
        mixed = weights / weights.sum(-1, keepdims=True) @ v
        x = x + linear(mixed.transpose(1, 0, 2).reshape(n, WIDTH), f"{h}.attn.c_proj")
        u = linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        x = x + linear(u / 2 * (1 + numpy.tanh((2 / numpy.pi) ** 0.5 * (u + 0.044715 * u**3))), f"{h}.mlp.c_proj")
    return tensors["wte.weight"] @ norm(x[-1], "ln_f")


def gumbel_noise(seed, position):
    def scramble(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    counters = range(position * VOCABULARY + 1, (position + 1) * VOCABULARY + 1)
    bits = numpy.array([scramble((scramble(seed) + i * 0x9E3779B97F4A7C15) % 2**64) >> 41 for i in counters])
    return -numpy.log(-numpy.log((bits + 0.5) / 2**23))


def expected(tensors, count, temperature=0, top_k=0, seed=0):
    tokens = list(PROMPT)
    for _ in range(count):
        logits = next_logits(tensors, tokens)
        if 0 < top_k < VOCABULARY:
            logits[logits < numpy.sort(logits)[-top_k]] = -numpy.inf
        tokens.append(int(numpy.argmax(logits + temperature * gumbel_noise(seed, len(tokens) - 1))))
    return tokens[len(PROMPT) :]


def test_greedy_tokens_fill_the_context(model, tensors):
    tokens = expected(tensors, CONTEXT - len(PROMPT))
    assert len(set(tokens)) > 3
    assert model.generate(PROMPT, 2**31 - 1) == tokens


def test_the_count_and_the_stop_token_end_the_text(model, tensors):
    first, second = expected(tensors, 2)
    assert first != second
    assert model.generate(PROMPT, 0) == []
    assert model.generate([1] * CONTEXT, 1) == []
    assert model.generate(PROMPT, 5, stop=second) == [first, second]
    assert model.generate([*PROMPT, first], 1, stop=first) == [second]


@pytest.mark.parametrize("top_k", [0, 3, 30])
def test_sampling(model, tensors, top_k):
    options = {"temperature": 20, "top_k": top_k, "seed": 2**63 + top_k}
    assert model.generate(PROMPT, 3, **options) == expected(tensors, 3, **options) != expected(tensors, 3)


def test_half_matrices(tensors, to_device):
    assert GPT2(CONFIG, tensors, to_device, half=True).generate(PROMPT, 3) == expected(tensors, 3)


def test_refusals(model, tensors):
    for prompt, message in [([], "from 1 to 7"), ([0] * 8, "from 1 to 7"), ([VOCABULARY], "vocabulary")]:
        with pytest.raises(ValueError, match=message):
            model.generate(prompt, 1)
    with pytest.raises(cgc.Error, match="can't be negative"):
        model.generate(PROMPT, 1, temperature=-1)
    with pytest.raises(ValueError, match="64 wide"):
        GPT2(CONFIG | {"n_head": 6}, tensors)
    with pytest.raises(ValueError, match="must be gelu_new"):
        GPT2(CONFIG | {"activation_function": "relu"}, tensors)


def test_the_command_writes_what_transformers_does():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch")
    name, prompt, count = "distilbert/distilgpt2", "Paris is", 3
    try:
        reference = transformers.AutoModelForCausalLM.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} can't be downloaded: {error}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = reference.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=count, do_sample=False)[0]
    command = [sys.executable, SCRIPT, prompt, "--model", name, "--count", str(count), "--cpu"]
    assert subprocess.check_output(command, text=True) == tokenizer.decode(tokens) + "\n"
