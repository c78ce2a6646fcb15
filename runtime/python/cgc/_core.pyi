from collections.abc import Callable
from typing import Any, Literal

version: str

class Parameter:
    """A parameter of a graph or an extern, as declared."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> Literal["size", "bounded size", "scalar", "in", "out", "inout"]: ...
    @property
    def type(self) -> str:
        """As CUDA C++ spells it."""
    @property
    def dtype(self) -> str:
        """As NumPy spells it: a vector's lanes, or uint8 for a struct."""
    @property
    def element_shape(self) -> tuple[int, ...]:
        """The axis that a vector or a struct adds to an array of `dtype`."""
    @property
    def is_number(self) -> bool: ...
    @property
    def extents(self) -> list[str]:
        """For each axis, the size that stands alone there, or ""."""
    @property
    def list_length(self) -> str | None:
        """For a list, whose `extents` are its arrays': the size that stands alone as its length, or ""."""
    @property
    def has_default(self) -> bool: ...
    @property
    def host(self) -> bool: ...
    # What operators need besides.
    _bytes: int
    _is_struct: bool
    _complex_dtype: str | None
    _written_extents: list[str]
    _written_length: str
    _written_default: str

class Program:
    @staticmethod
    def load(path: bytes, /) -> Program: ...
    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> list[Parameter]: ...
    @property
    def sizes(self) -> dict[str, int]: ...
    @property
    def externs(self) -> list[tuple[str, bool, list[Parameter]]]: ...
    @property
    def values(self) -> dict[str, Any]: ...
    def shapes(self, bounded_sizes: dict[str, int], /) -> dict[str, list[int]]: ...
    def picture(self) -> str: ...

class Instantiator: ...

class Tuning:
    def __init__(
        self, schedule: bytes, seconds: float, tolerance: float, instantiator: Instantiator | None
    ) -> None: ...

class Request:
    values: dict[str, str]
    graph: str
    include_directories: list[str]
    definitions: list[str]
    architectures: list[str]
    level: int
    alignment: int
    fmad: bool
    fast_math: bool
    line_info: bool
    tile_memory: int
    source_only: bool
    checked: bool
    def __init__(self, path: bytes, text: str | None, first_line: int) -> None: ...
    def target(self, device: int | None) -> bool: ...
    def parameters(self) -> list[Parameter]: ...
    def compile(self, tuning: Tuning, device: int | None) -> tuple[Program, str]: ...
    def explain(self, tuning: Tuning, device: int | None) -> tuple[str, str]: ...

class Dispatcher:
    def __init__(
        self,
        parameters: list[Parameter],
        name: str,
        fixed_sizes: dict[str, int],
        alignment: int,
        is_instance: bool,
        check: bool,
        /,
    ) -> None: ...
    def __call__(self, /, *arguments: Any, stream: Any = None, like: Any = None, **named: Any) -> Any: ...
    def _run_as_operator(self, arguments: dict[str, Any], /) -> None: ...
    def _synchronize(self) -> None: ...
    def _reset(self) -> None: ...
    def _clear(self) -> None: ...

class XlaBuffer:
    def contents(self) -> bytes: ...

def open_xla(run_call: Callable[[int, list[XlaBuffer]], None], /) -> dict[str, Any]: ...
def close_xla() -> None: ...
def architecture(device: int | None) -> int | None: ...
def release_finished() -> float: ...
def synchronize_all() -> None: ...
def order_streams(device: int, before: int, after: int, /) -> None: ...
