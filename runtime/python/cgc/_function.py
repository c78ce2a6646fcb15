"""Graphs as Python callables. The calls themselves are in dispatcher.cpp."""

import collections
import linecache
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, Unpack

from . import _core, _reaper  # noqa: F401 - the reaper registers its exit handler as it is imported.
from ._errors import ArgumentError, CompileError
from ._externs import ExternFunction, Externs, StrPath, is_array
from ._signature import Signature
from ._source import Compiled, Source, integer, spelling

#: Stands in for a size that nothing has given yet, so that a picture can be drawn.
SAMPLE_SIZE = 1024
#: What `tune=True` stands for.
TUNING_SECONDS = 60


class RunOptions(TypedDict, total=False):
    externs: Mapping[str, ExternFunction]
    link: StrPath | Iterable[StrPath]
    check: bool


class Options(RunOptions, total=False):
    values: Mapping[str, Any]
    graph: str
    function: str
    include_directories: StrPath | Iterable[StrPath]
    definitions: str | Iterable[str] | Mapping[str, Any]
    architectures: str | int | Iterable[str | int]
    level: int
    alignment: int
    fmad: bool
    fast_math: bool
    line_info: bool
    tile_memory: int
    schedule: StrPath | None
    tune: bool | float
    tolerance: float


class GraphCallable(_core.Dispatcher):
    """What a Function and a Graph share."""

    def __init__(self, source: Source | Compiled, externs: Externs, check: bool) -> None:
        self._source, self._externs, self._check = source, externs, check
        self._fixed = {p.name: source.values[p.name] for p in self._sizes() if p.name in source.values}
        self._latest: tuple[int | None, dict[str, int]] = (None, {})
        outputs = [parameter.name for parameter in source.parameters if parameter.kind == "out"]
        self._outputs = collections.namedtuple("Outputs", outputs, rename=True)  # type: ignore[misc]
        super().__init__(source.parameters, source.name, self._fixed, source.alignment, isinstance(self, Graph), check)

    @property
    def parameters(self) -> tuple[_core.Parameter, ...]:
        """The graph's parameters, as declared."""
        return tuple(self._source.parameters)

    def provide(self, name: str, function: ExternFunction, user: Any = None) -> None:
        """Supplies an extern to later calls.

        A Python callable gets the stream's handle, then the extern's arguments, with each array as a `Pointer`.
        A ctypes function, or an address, is `int function(void* stream, void* user, parameters…)`.
        """
        self._externs = self._externs.with_function(name, function, user)

    def synchronize(self) -> None:
        """Waits for the calls so far, lets go of their arrays, and raises if one failed."""
        self._synchronize()

    def explain(self, **values: Any) -> str:
        """What `cgc explain` says. Sizes that aren't given are those last compiled for, else the defaults."""
        device, sizes = self._latest
        sizes = {name: size for name, size in sizes.items() if name not in values}
        return self._with_values(values).explain(device, sizes)

    def picture(self, **values: Any) -> str:
        """The optimised graph as SVG. Sizes are as for `explain`, and 1024 where there is no default."""
        device, sizes = self._latest
        source = self._with_values(values)
        sizes = {**{p.name: SAMPLE_SIZE for p in self._sizes() if not p.has_default}, **sizes}
        sizes = {name: size for name, size in sizes.items() if name not in source.values}
        return source.program(device, sizes, source.alignment).picture()

    def _repr_svg_(self) -> str | None:
        try:
            return self.picture()
        except CompileError:  # The graph may refuse the sample sizes.
            return None

    def __repr__(self) -> str:
        return f"<cgc.{type(self).__name__} {self._source.name}({', '.join(map(self._declaration, self.parameters))})>"

    def _declaration(self, parameter: _core.Parameter) -> str:
        if parameter.name in self._fixed:
            return f"size {parameter.name} = {self._fixed[parameter.name]}"
        if not is_array(parameter):
            return f"{parameter.type if parameter.kind == 'scalar' else 'size'} {parameter.name}"
        length = [] if parameter.list_length is None else [parameter.list_length]
        extents = "".join(f"[{extent or '…'}]" for extent in length + parameter.extents)
        kind = parameter.kind + " list" * len(length) + " host" * parameter.host
        return f"{kind} {parameter.type} {parameter.name}{extents}"

    def _sizes(self) -> list[_core.Parameter]:
        return [parameter for parameter in self._source.parameters if parameter.kind == "size"]

    def _with_values(self, values: Mapping[str, Any]) -> Source | Compiled:
        return with_values(self._source, values)

    def _program_for(
        self, device: int, sizes: dict[str, int], alignment: int, maker: _core.Instantiator
    ) -> _core.Program:
        program = self._source.program(device, sizes, alignment, maker)
        self._latest = (device, program.sizes)
        return program


class Graph(GraphCallable):
    """One instance of a graph, with its own temporaries and state. It stays on the device of its first call."""

    __module__ = "cgc"

    def reset(self) -> None:
        """Waits for the calls so far, and zeroes the state."""
        self._reset()


class Function(GraphCallable):
    """A graph that is compiled, and cached, for each device and set of sizes that it is called with.

    Arrays and scalars go by keyword or by position. Sizes come from the arrays' shapes, or go by keyword.
    A call runs on the arrays' current stream, or on `stream=`. It returns the `out` parameters, making those that
    weren't passed like the other arrays, or like `like=`.
    """

    __module__ = "cgc"

    def __init__(self, source: Source | Compiled, externs: Externs, check: bool) -> None:
        super().__init__(source, externs, check)
        self._operators: dict[tuple[Any, ...], Any] = {}

    def instance(self, **values: Any) -> Graph:
        """A Graph with these sizes and defaults. Its first call gives the other sizes."""
        source = self._with_values(values)
        if all(size.name in source.values for size in self._sizes()):
            source.program(None, {}, source.alignment)  # Reports errors here rather than at the first call.
        return Graph(source, self._externs, self._check)

    def torch_op(self, backward: "Function | None" = None, *, name: str | None = None) -> Any:
        """The graph as a registered PyTorch operator, which returns its `out` arrays and mutates its `inout` ones.

        `backward` takes any of this graph's parameters under the same name, and `grad_y` or `dy` for an output `y`.
        It writes `grad_x` or `dx` for an input `x`. `name` is "namespace::name", or a name in `torch.ops.cgc`.
        """
        from . import _torch

        return self._operator(_torch.register, backward, name)

    def jax_op(self, backward: "Function | None" = None) -> Callable[..., Any]:
        """The graph as a function that JAX can trace. It returns its `out` arrays, and new values of its `inout` ones.

        `backward` is as for `torch_op`.
        """
        from . import _jax

        return self._operator(_jax.function_of, backward)

    def _operator(self, make: Callable[..., Any], backward: "Function | None", *more: Any) -> Any:
        if backward is not None and not isinstance(backward, Function):
            raise ArgumentError(f"{self._source.name}: its backward must be a cgc.Function, not {backward!r}")
        key = (make, backward, *more)
        if key not in self._operators:
            self._operators[key] = make(Signature(self), backward and Signature(backward), *more)
        return self._operators[key]

    def clear(self) -> None:
        """Frees the temporaries and the code that calls have left, once their work is done."""
        self._clear()


def with_values(source: Source | Compiled, values: Mapping[str, Any]) -> Source | Compiled:
    kinds = {parameter.name: parameter.kind for parameter in source.parameters if not is_array(parameter)}
    checked = {}
    for name, value in values.items():
        if name not in kinds:
            raise ArgumentError(
                f"{source.name}: there is no size or scalar '{name}'; it has {', '.join(kinds) or 'none'}"
            )
        checked[name] = value if kinds[name] == "scalar" else integer(name, value)
        if kinds[name] == "size" and source.values.get(name, checked[name]) != checked[name]:
            raise ArgumentError(f"{source.name}: '{name}' is fixed at {source.values[name]}, and can't be {value}")
    return source.with_values(checked)


def listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, (str, int, os.PathLike)) else list(value)


def refuse_unknown(options: Mapping[str, Any], known: frozenset[str]) -> None:
    if unknown := options.keys() - known:
        raise TypeError(f"there is no option '{min(unknown)}' here; the options are {', '.join(sorted(known))}")


def function_of(source: Source | Compiled, options: RunOptions) -> Function:
    externs = Externs(listed(options.get("link", ())))
    for name, function in options.get("externs", {}).items():
        externs = externs.with_function(name, function)
    return Function(source, externs, bool(options.get("check")))


def tuning_of(options: Options) -> tuple[str, float, float]:
    schedule, tune, tolerance = options.get("schedule"), options.get("tune", False), options.get("tolerance", 1e-4)
    if not (isinstance(tune, numbers.Real) and float(tune) >= 0):
        raise ValueError(f"tune must be True, False or a number of seconds, not {tune!r}")
    if not (isinstance(tolerance, numbers.Real) and float(tolerance) >= 0):
        raise ValueError(f"the tolerance must be a number, 0 or more, not {tolerance!r}")
    return os.path.abspath(schedule) if schedule else "", TUNING_SECONDS if tune is True else float(tune), tolerance


def read(path: str, text: str | None, first_line: int, options: Options) -> Function:
    refuse_unknown(options, Options.__optional_keys__)
    level, alignment = options.get("level", 2), options.get("alignment", 16)
    if level not in (0, 1, 2):
        raise ValueError(f"the level must be 0, 1 or 2, not {level!r}")
    if alignment not in [2**power for power in range(9)]:
        raise ValueError(f"the alignment must be a power of two, up to 256, not {alignment!r}")
    tile_memory = options.get("tile_memory", 2**64 - 1)
    if not 0 <= tile_memory < 2**64:
        raise ValueError(f"tile_memory must be a count of bytes, not {tile_memory!r}")
    definitions = options.get("definitions", ())
    if isinstance(definitions, Mapping):
        definitions = [name if value is None else f"{name}={spelling(value)}" for name, value in definitions.items()]
    request = {
        "graph": options.get("function") or options.get("graph", ""),
        "include_directories": [os.path.abspath(folder) for folder in listed(options.get("include_directories", ()))],
        "definitions": listed(definitions),
        "architectures": [str(name) for name in listed(options.get("architectures", ()))],
        "level": level,
        "alignment": alignment,
        "fmad": bool(options.get("fmad", True)),
        "fast_math": bool(options.get("fast_math")),
        "line_info": bool(options.get("line_info")),
        "tile_memory": tile_memory,
        "checked": bool(options.get("check")),
    }
    # Absolute, since later sizes are compiled later, perhaps from another folder.
    values = options.get("values", {})
    # A host function may take only certain sizes, and have no signature without them.
    source = Source(os.path.abspath(path), text, first_line, request, tuning_of(options), dict(values))
    source.values = {}
    return function_of(with_values(source, values), options)


def jit(path: StrPath, **options: Unpack[Options]) -> Function:
    """The graph of a .cg file or a CUDA file's `function`. Raises CompileError if its declarations don't compile."""
    if os.fspath(path).lower().endswith(".cgb"):
        return load(path, **options)  # type: ignore[misc]
    return read(os.fspath(path), None, 1, options)


def jit_source(text: str, **options: Unpack[Options]) -> Function:
    """The graph in `text`. Imports are searched beside the calling file, or in a notebook in the current folder."""
    caller = sys._getframe(1)
    path = caller.f_code.co_filename
    if not os.path.isfile(path):
        return read("<source>", text, 1, options)
    # Diagnostics name the calling file's lines if the text stands there as it is.
    lines = linecache.getlines(path)
    whole = "".join(lines)
    start = whole.find(text, sum(map(len, lines[: caller.f_lineno - 1])))
    start = start if start >= 0 else whole.find(text)
    if start < 0:
        return read(os.path.join(os.path.dirname(path), "<source>"), text, 1, options)
    return read(path, text, 1 + whole.count("\n", 0, start), options)


def load(path: StrPath, **options: Unpack[RunOptions]) -> Function:
    """The graph of a .cgb file, which has its sizes."""
    refuse_unknown(options, RunOptions.__optional_keys__)
    return function_of(Compiled(os.fspath(path)), options)


def synchronize() -> None:
    """Waits for every call so far, and lets go of their arrays."""
    _core.synchronize_all()
