"""The thirty-two cases: their sizes, their data, and where it is natural the same work in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Arrays = dict[str, Tensor]
Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
# A list stands for its tensors end to end.
Results = dict[str, Tensor | list[Tensor]]


@dataclass
class Data:
    inputs: Arrays
    outputs: Arrays = field(default_factory=dict)
    # Read and written, so restored before each launch.
    updated: Arrays = field(default_factory=dict)
    # Given torch.compile, returns what runs the pipeline. It changes none of the arrays.
    in_torch: Callable[[Compiler], Callable[[], Results]] | None = None
    # The share of integer results that rounding may change.
    ties: float = 0.0


def single(function: Callable[..., Results], arrays: Arrays) -> Callable[[Compiler], Callable[[], Results]]:
    def prepare(compiler: Compiler) -> Callable[[], Results]:
        compiled = compiler(function)
        return lambda: compiled(**arrays)

    return prepare


def tone_map(n: int) -> Data:
    def run(light: Tensor) -> Results:
        exposed = (light - 0.002).clamp_min(0) * 4
        return {"display": (((exposed / (1 + exposed)).sqrt() - 0.5) * 1.2 + 0.5).clamp(0, 1)}

    inputs = {"light": 2 * torch.rand(n)}
    return Data(inputs, {"display": torch.empty(n)}, in_torch=single(run, inputs))


def edges(h: int, w: int) -> Data:
    def shifted(image: Tensor) -> Callable[[int, int], Tensor]:
        padded = functional.pad(image[None], (1, 1, 1, 1), mode="replicate")[0]
        return lambda dy, dx: padded[1 + dy : 1 + dy + h, 1 + dx : 1 + dx + w]

    def run(image: Tensor) -> Results:
        at = shifted(image.float())
        rows = [at(dy, -1) + 2 * at(dy, 0) + at(dy, 1) for dy in (-1, 0, 1)]
        at = shifted(((rows[0] + 2 * rows[1] + rows[2] + 8) / 16).floor())
        gx = at(-1, 1) - at(-1, -1) + 2 * (at(0, 1) - at(0, -1)) + at(1, 1) - at(1, -1)
        gy = at(1, -1) - at(-1, -1) + 2 * (at(1, 0) - at(-1, 0)) + at(1, 1) - at(-1, 1)
        strength = (gx * gx + gy * gy).sqrt()
        step_x = torch.where(gx.abs() < 0.41421356 * gy.abs(), 0, torch.where(gx < 0, -1, 1))
        step_y = torch.where(gy.abs() < 0.41421356 * gx.abs(), 0, torch.where(gy < 0, -1, 1))
        y, x = torch.arange(h, device=image.device)[:, None], torch.arange(w, device=image.device)
        ahead = strength[(y + step_y).clamp(0, h - 1), (x + step_x).clamp(0, w - 1)]
        behind = strength[(y - step_y).clamp(0, h - 1), (x - step_x).clamp(0, w - 1)]
        return {"mask": ((strength > ahead) & (strength >= behind) & (strength > 60)).to(torch.uint8) * 255}

    waves = torch.sin(torch.arange(h)[:, None] / 17) * torch.sin(torch.arange(w) / 23)
    inputs = {"image": (40 + 140 * (waves > 0.2) + 40 * torch.rand(h, w)).to(torch.uint8)}
    return Data(inputs, {"mask": torch.empty(h, w, dtype=torch.uint8)}, in_torch=single(run, inputs), ties=1e-4)


def fdtd(n: int, steps: int) -> Data:
    source = torch.sin(torch.arange(steps) / 10)
    fields = {name: torch.rand(n, n) for name in ("ex", "ey", "hz")}

    def step(ex: Tensor, ey: Tensor, hz: Tensor, drive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        first_row = torch.arange(n, device=hz.device)[:, None] == 0
        ey = torch.where(first_row, drive, ey - 0.5 * functional.pad(hz[1:] - hz[:-1], (0, 0, 1, 0)))
        ex = ex - 0.5 * functional.pad(hz[:, 1:] - hz[:, :-1], (1, 0))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return ex, ey, hz - 0.7 * functional.pad(curl, (0, 1, 0, 1))

    def prepare(compiler: Compiler) -> Callable[[], Results]:
        compiled = compiler(step)
        drives = [value.clone() for value in source]  # each aligned, or Inductor would copy it

        def run() -> Results:
            now = tuple(fields.values())
            for drive in drives:
                now = compiled(*now, drive)
            return dict(zip(fields, now, strict=True))

        return run

    return Data({"source": source}, updated=fields, in_torch=prepare)


def grid_neighbours(n: int, steps: list[tuple[int, int]]) -> tuple[Tensor, Tensor, Tensor]:
    """For each vertex of a square grid and each step: the vertex, where the step leads, and whether that exists."""
    side = round(n**0.5)
    vertex = torch.arange(n)[:, None]
    x = vertex % side + torch.tensor([dx for dx, _ in steps])
    y = vertex // side + torch.tensor([dy for _, dy in steps])
    return vertex, y * side + x, (x >= 0) & (x < side) & (y >= 0) & (y < side)


def solver(n: int) -> Data:
    vertex, other, inside = grid_neighbours(n, [(0, -1), (-1, 0), (0, 0), (1, 0), (0, 1)])
    inputs = {
        "row": 5 * torch.arange(n + 1, dtype=torch.int32),
        "col": torch.where(inside, other, vertex).int().flatten(),
        "val": (torch.tensor([-1.0, -1, 4, -1, -1]) * inside).flatten(),
        "b": torch.rand(n),
    }
    return Data(inputs, {"x": torch.empty(n)})


def bfs(n: int, edges: int) -> Data:
    """The streets of examples/bfs/roads.cg."""
    vertex, other, inside = grid_neighbours(n, [(1, 0), (-1, 0), (0, 1), (0, -1)])
    is_open = inside & (((vertex + other) * 2654435761 % 2**32 >> 16) % 7 != 3)
    inputs = {
        "row": edges // n * torch.arange(n + 1, dtype=torch.int32),
        "col": torch.where(is_open, other, vertex).int().flatten(),
    }
    return Data(inputs, {"distance": torch.empty(n, dtype=torch.int32)})


def sort(n: int) -> Data:
    return Data({}, updated={"keys": torch.randint(1, 2**31 - 1, (n,), dtype=torch.int32)})


def decode(
    width: int, hidden: int, heads: int, layers: int, vocabulary: int, context: int, token: int, position: int
) -> Data:
    # The caches count as inputs: a launch writes one row of each, and always the same values.
    inputs = {
        "embedding": torch.randn(vocabulary, width),
        "gains": 0.5 + torch.rand(2 * layers + 1, width),
        "attention": torch.randn(layers, 4, width, width) / width**0.5,
        "feed_forward": torch.randn(layers, 3, hidden * width) / hidden**0.5,
        "keys": torch.randn(layers, context, width),
        "values": torch.randn(layers, context, width),
    }
    size = width // heads
    angles = position * 10000 ** (-(torch.arange(0, width, 2) % size) / size)
    cos, sin = angles.cos(), angles.sin()

    def times(matrix: Tensor, x: Tensor) -> Tensor:
        return (matrix * x).sum(-1)  # Inductor fuses this form with its neighbours, and can't fuse a call of cuBLAS

    def norm(x: Tensor, gain: Tensor) -> Tensor:
        return x * torch.rsqrt((x * x).mean() + 1e-5) * gain

    def rotate(x: Tensor) -> Tensor:
        return torch.stack([x[::2] * cos - x[1::2] * sin, x[::2] * sin + x[1::2] * cos], -1).flatten()

    def layer(x: Tensor, gains: Tensor, attention: Tensor, feed: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        query, key, value = times(attention[:3], norm(x, gains[0]))
        keys[position], values[position] = rotate(key), value
        scores = times(keys[: position + 1].view(-1, heads, size), rotate(query).view(heads, size)) / size**0.5
        mixed = (scores.softmax(0)[..., None] * values[: position + 1].view(-1, heads, size)).sum(0)
        x = x + times(attention[3], mixed.flatten())
        gate, up = times(feed[:2].view(2, hidden, width), norm(x, gains[1]))
        return x + times(feed[2].view(width, hidden), functional.silu(gate) * up)

    def prepare(compiler: Compiler) -> Callable[[], Results]:
        one_layer = compiler(layer)
        last = compiler(lambda x, gain, embedding: times(embedding, norm(x, gain)))
        caches = [(k.clone(), v.clone()) for k, v in zip(inputs["keys"], inputs["values"], strict=True)]

        def run() -> Results:
            x = inputs["embedding"][token]
            for i, cache in enumerate(caches):
                gains = inputs["gains"][2 * i : 2 * i + 2]
                x = one_layer(x, gains, inputs["attention"][i], inputs["feed_forward"][i], *cache)
            return {"logits": last(x, inputs["gains"][-1], inputs["embedding"])}

        return run

    return Data(inputs, {"logits": torch.empty(vocabulary)}, in_torch=prepare)


def channels(n: int) -> Data:
    def delayed(x: Tensor, by: int) -> Tensor:
        return functional.pad(x, (by, 0))[:, :n]

    def run(samples: Tensor, gains: Tensor, taps: Tensor) -> Results:
        scaled = samples * gains[:, None]
        sharp = scaled - 0.97 * delayed(scaled, 1)
        band = taps[:, :1] * sharp
        for k in range(1, 8):
            band = band + taps[:, k : k + 1] * delayed(sharp, k)
        level = band.abs()
        smooth = 0.25 * (level + delayed(level, 1) + delayed(level, 2) + delayed(level, 3))
        return {"loudness": 20 * torch.log10(smooth + 1e-3)}

    inputs = {"samples": torch.randn(32, n), "gains": 0.5 + torch.rand(32), "taps": torch.randn(32, 8)}
    return Data(inputs, {"loudness": torch.empty(32, n)}, in_torch=single(run, inputs))


def adam(unit: int) -> Data:
    lengths = [units * unit for units in (1, 2, 3, 5, 8, 13, 22, 36, 60, 100)] * 10
    total = sum(lengths)
    gradient = torch.randn(total)
    state = {"weights": torch.randn(total), "m": torch.randn(total), "v": 0.5 + torch.rand(total)}

    def step(g: list[Tensor], weights: list[Tensor], m: list[Tensor], v: list[Tensor]) -> Results:
        # The multi-tensor operations that torch.optim.Adam uses.
        m = list(torch._foreach_add(torch._foreach_mul(m, 0.9), torch._foreach_mul(g, 0.1)))
        v = list(torch._foreach_add(torch._foreach_mul(v, 0.999), torch._foreach_mul(torch._foreach_mul(g, g), 0.001)))
        change = torch._foreach_div(torch._foreach_mul(m, 0.1), torch._foreach_add(torch._foreach_sqrt(v), 1e-8))
        return {"weights": list(torch._foreach_sub(weights, change)), "m": m, "v": v}

    def prepare(compiler: Compiler) -> Callable[[], Results]:
        compiled = compiler(step)
        lists = [[part.clone() for part in whole.split(lengths)] for whole in (gradient, *state.values())]
        return lambda: compiled(*lists)

    return Data({"gradient": gradient}, updated=state, in_torch=prepare)


def rows(rows: int) -> Data:
    def run(features: Tensor, weight: Tensor, bias: Tensor) -> Results:
        chances = functional.layer_norm(features, (64,), weight, bias).softmax(-1)
        return {"chances": chances, "best": chances.argmax(-1).int()}

    inputs = {"features": torch.randn(rows, 64), "weight": 0.5 + torch.rand(64), "bias": torch.randn(64)}
    outputs = {"chances": torch.empty(rows, 64), "best": torch.empty(rows, dtype=torch.int32)}
    return Data(inputs, outputs, in_torch=single(run, inputs), ties=1e-3)


def heat2d(n: int, steps: int) -> Data:
    # With a mean of zero the largest value decays too, so the comparison stays sharp.
    return Data({}, updated={"u": torch.randn(n + 2, n + 2)})


def heat3d(nx: int, ny: int, nz: int, steps: int) -> Data:
    return Data({}, updated={"u": torch.randn(nz, ny, nx)})


def wave(nx: int, nz: int, steps: int) -> Data:
    velocity = 1500 + 3000 * torch.arange(nz)[:, None] / nz + 100 * torch.rand(nz, nx)
    phase = (torch.pi * (torch.arange(steps) - 40) / 40) ** 2
    noise = functional.pad(0.01 * torch.randn(nz - 8, nx - 8), (4, 4, 4, 4))
    inputs = {"velocity": velocity, "wavelet": (1 - 2 * phase) * torch.exp(-phase)}
    return Data(inputs, updated={name: noise.clone() for name in ("p0", "p1", "p2")})


def lbm(nx: int, ny: int, steps: int) -> Data:
    """Bands that flow in opposite directions, disturbed by noise."""
    weights = torch.tensor([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)[:, None, None]
    along_x = torch.tensor([0, 1, 0, -1, 0, 1, -1, -1, 1])[:, None, None]
    flow = 0.1 * torch.sin(2 * torch.pi * torch.arange(ny) / 64)[:, None]
    return Data({}, updated={"f": weights * (1 + 3 * along_x * flow + 0.2 * torch.rand(9, ny, nx))})


def shallow(nx: int, ny: int, steps: int) -> Data:
    swell = torch.sin(torch.arange(ny)[:, None] / 17) * torch.sin(torch.arange(nx) / 23)
    depth = 1 + 0.5 * (swell > 0.2) + 0.1 * torch.rand(ny, nx)
    return Data({}, updated={"h": depth, "hu": 0.1 * torch.randn(ny, nx), "hv": 0.1 * torch.randn(ny, nx)})


def unsharp(h: int, w: int, pitch: int) -> Data:
    waves = torch.sin(torch.arange(h)[:, None] / 17) * torch.sin(torch.arange(pitch) / 23)
    inputs = {"image": (40 + 140 * (waves > 0.2) + 40 * torch.rand(h, pitch)).to(torch.uint8)}
    return Data(inputs, {"sharp": torch.empty(h, pitch, dtype=torch.uint8)}, ties=1e-4)


@dataclass
class Case:
    make: Callable[..., Data]
    source: str
    scale: str
    values: dict[str, int]

    @property
    def name(self) -> str:
        return f"{self.make.__name__}-{self.scale}"

    @property
    def has_torch(self) -> bool:
        return self.make in (tone_map, edges, fdtd, decode, channels, adam, rows)


def both(make: Callable[..., Data], source: str, small: dict[str, int], large: dict[str, int]) -> list[Case]:
    return [Case(make, source, "small", small), Case(make, source, "large", small | large)]


CASES = [
    *both(tone_map, "examples/tone_map/tone_map.cg", {"n": 256 * 256}, {"n": 3840 * 2160}),
    *both(edges, "examples/edges/edges.cg", {"h": 480, "w": 640}, {"h": 2160, "w": 3840}),
    *both(fdtd, "tools/bench/pipelines/fdtd.cg", {"n": 128, "steps": 500}, {"n": 2048}),
    *both(solver, "tools/bench/pipelines/solver.cg", {"n": 64**2}, {"n": 1024**2}),
    *both(bfs, "examples/bfs/bfs.cg", {"n": 2**14, "edges": 2**16}, {"n": 2**20, "edges": 2**22}),
    *both(sort, "examples/bitonic_sort/sort.cg", {"n": 2**14}, {"n": 2**22}),
    *both(
        decode,
        "examples/transformer/decode.cg",
        dict(width=288, hidden=768, heads=6, layers=6, vocabulary=32000, context=256, token=7, position=255),
        dict(width=2048, hidden=5632, heads=32, layers=16),
    ),
    *both(channels, "tools/bench/pipelines/channels.cg", {"n": 4096}, {"n": 2**20}),
    *both(adam, "tools/bench/pipelines/adam.cg", {"unit": 10**3}, {"unit": 10**5}),
    *both(rows, "tools/bench/pipelines/rows.cg", {"rows": 4096}, {"rows": 2**20}),
    *both(heat2d, "tools/bench/pipelines/heat2d.cg", {"n": 256, "steps": 200}, {"n": 4096}),
    *both(
        heat3d, "tools/bench/pipelines/heat3d.cg", dict(nx=64, ny=64, nz=64, steps=100), dict(nx=384, ny=384, nz=384)
    ),
    *both(wave, "tools/bench/pipelines/wave.cg", dict(nx=256, nz=256, steps=192), dict(nx=4096, nz=4096)),
    *both(lbm, "tools/bench/pipelines/lbm.cg", dict(nx=128, ny=128, steps=200), dict(nx=2048, ny=2048)),
    *both(shallow, "tools/bench/pipelines/shallow.cg", dict(nx=128, ny=128, steps=100), dict(nx=2048, ny=2048)),
    *both(
        unsharp, "tools/bench/pipelines/unsharp.cg", dict(h=480, w=640, pitch=1024), dict(h=4000, w=6000, pitch=6144)
    ),
]
