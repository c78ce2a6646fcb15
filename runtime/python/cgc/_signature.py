"""What a framework that traces a call must know before it runs: the sizes, and the shapes of the outputs."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from . import _core
from ._errors import ArgumentError
from ._externs import is_array
from ._formulas import NotPlain, evaluate

if TYPE_CHECKING:
    from ._function import Function

#: By parameter. Of an array only `shape` and `dtype` are read, and a size may be symbolic.
Arguments = Mapping[str, Any]
#: Sets of sizes.
MOST_REMEMBERED = 256


class Layout(NamedTuple):
    shape: tuple[Any, ...]
    dtype: str


def is_size(parameter: _core.Parameter) -> bool:
    return parameter.kind in ("size", "bounded size")


def members(value: Any) -> list[Any]:
    """The arrays of a list, or the one array."""
    return value if isinstance(value, list) else [value]


def each(function: Any, value: Any) -> Any:
    """Applies a function to an array, or to each member of a list."""
    return [function(member) for member in value] if isinstance(value, list) else function(value)


class Signature:
    """It checks only what it needs. The call itself checks everything, these shapes too."""

    def __init__(self, function: "Function") -> None:
        self.function, self.source = function, function._source
        self.name = self.source.name
        self.parameters = {parameter.name: parameter for parameter in function.parameters}
        self.inputs = [p for p in function.parameters if p.kind in ("in", "inout")]
        self.outputs = [p for p in function.parameters if p.kind == "out"]
        self.written = [p for p in function.parameters if p.kind in ("out", "inout")]
        self.size_parameters = [p for p in function.parameters if is_size(p)]
        self.array_names = [p.name for p in function.parameters if is_array(p)]
        self.struct_names = [p.name for p in function.parameters if p._is_struct and not is_array(p)]
        self._compiled = functools.lru_cache(MOST_REMEMBERED)(self._compile)
        self._known_layouts: dict[Any, dict[str, Layout | list[Layout]]] = {}
        for parameter in function.parameters:
            if parameter.host:
                self.refuse(f"an operator can't take the host array '{parameter.name}'")
        if not self.written:
            self.refuse("an operator must have an 'out' or an 'inout' array")

    def refuse(self, reason: str) -> NoReturn:
        raise ArgumentError(f"{self.name}: {reason}")

    def sizes(self, arguments: Arguments) -> dict[str, Any]:
        """All but those whose defaults only the compiler can work out."""
        sizes = {p.name: arguments[p.name] for p in self.size_parameters if p.name in arguments}
        sizes |= self.function._fixed
        for parameter in self.inputs:
            arrays = members(arguments[parameter.name])
            if not arrays:
                self.refuse(f"'{parameter.name}' is an empty list")
            if parameter.list_length:
                sizes.setdefault(parameter.list_length, len(arrays))
            for size, extent in zip(parameter.extents, self._extents(parameter, arrays[0])):
                if size:
                    sizes.setdefault(size, extent)
        for parameter in self.size_parameters:
            if parameter.name in sizes:
                continue
            if parameter.name in self.source.values:
                sizes[parameter.name] = self.source.values[parameter.name]
            elif not parameter.has_default:
                self.refuse(f"'{parameter.name}' is missing, and no shape gives it")
            else:
                with contextlib.suppress(NotPlain):
                    sizes[parameter.name] = evaluate(parameter._written_default, sizes)
        return sizes

    def _extents(self, parameter: _core.Parameter, array: Any) -> tuple[Any, ...]:
        shape = tuple(array.shape)
        if len(parameter.extents) == 1:
            has_lanes = bool(parameter.element_shape) and array.dtype.itemsize != parameter._bytes
            return (math.prod(shape[:-1] if has_lanes else shape),)
        if len(shape) < len(parameter.extents):
            self.refuse(f"'{parameter.name}' must have {len(parameter.extents)} axes, but its shape is {shape}")
        return shape

    def layouts(self, arguments: Arguments, device: int | None) -> dict[str, Layout | list[Layout]]:
        """Of the outputs, as a call would make them. They are remembered, since every call of an operator asks."""
        key = (
            device,
            *[arguments.get(size.name) for size in self.size_parameters],
            *[tuple([(array.shape, array.dtype) for array in members(arguments[p.name])]) for p in self.inputs],
        )
        try:
            return self._known_layouts[key]
        except TypeError:  # PyTorch's symbolic sizes have no hash.
            return self._layouts(arguments, device)
        except KeyError:
            pass
        if len(self._known_layouts) >= MOST_REMEMBERED:
            self._known_layouts.clear()
        return self._known_layouts.setdefault(key, self._layouts(arguments, device))

    def _layouts(self, arguments: Arguments, device: int | None) -> dict[str, Layout | list[Layout]]:
        sizes = self.sizes(arguments)
        try:
            shapes = {parameter.name: self._written_shape(parameter, sizes) for parameter in self.outputs}
        except NotPlain:
            shapes = self._compiled_shapes(sizes, device)
        has_complex = any("complex" in str(array.dtype) for p in self.inputs for array in members(arguments[p.name]))

        def layout(parameter: _core.Parameter, shape: tuple[Any, ...]) -> Layout:
            if has_complex and parameter._complex_dtype:
                return Layout(shape, parameter._complex_dtype)
            return Layout(shape + parameter.element_shape, parameter.dtype)

        return {p.name: each(functools.partial(layout, p), shapes[p.name]) for p in self.outputs}

    def _written_shape(self, parameter: _core.Parameter, sizes: Arguments) -> Any:
        texts = parameter._written_extents or parameter.extents
        shape = tuple(evaluate(text, sizes) for text in texts)
        return shape if parameter.list_length is None else [shape] * int(evaluate(parameter._written_length, sizes))

    def _compiled_shapes(self, sizes: Arguments, device: int | None) -> dict[str, Any]:
        program = self.program(sizes, device)
        values = {**program.values, **sizes}
        found = program.shapes({p.name: int(values[p.name]) for p in self.size_parameters if p.kind != "size"})
        shapes: dict[str, Any] = {}
        for parameter in self.outputs:
            if parameter.list_length is None:
                shapes[parameter.name] = tuple(found[parameter.name])
            else:
                length = sum(name.startswith(f"{parameter.name}[") for name in found)
                shapes[parameter.name] = [tuple(found[f"{parameter.name}[{i}]"]) for i in range(length)]
        return shapes

    def program(self, sizes: Arguments, device: int | None) -> _core.Program:
        """This makes symbolic sizes concrete."""
        fixed = tuple((name, int(size)) for name, size in sizes.items() if self.parameters[name].kind == "size")
        return self._compiled(fixed, device)

    def _compile(self, sizes: tuple[tuple[str, int], ...], device: int | None) -> _core.Program:
        return self.source.program(device, dict(sizes), self.source.alignment)


class Gradients:
    """How a backward graph's parameters answer to the forward graph's, by their names."""

    def __init__(self, forward: Signature, backward: Signature) -> None:
        self.forward, self.backward = forward, backward
        #: The forward graph's arrays, and its sizes and scalars, that the backward one takes.
        self.saved: list[str] = []
        self.shared: list[str] = []
        #: From one of the forward graph's outputs, or its inputs, to the parameter for its gradient.
        self.incoming: dict[str, str] = {}
        self.outgoing: dict[str, str] = {}
        for parameter in forward.inputs:
            if parameter.kind == "inout":
                forward.refuse(f"it changes '{parameter.name}' in place, so it can't have a backward graph")
        for parameter in backward.parameters.values():
            self._pair(parameter)
        if not self.incoming:
            backward.refuse(f"it takes no output's gradient, such as 'grad_{forward.outputs[0].name}'")

    def _pair(self, parameter: _core.Parameter) -> None:
        name, others = parameter.name, self.forward.parameters
        if not is_array(parameter) and name not in others:
            if parameter.kind == "scalar" and not parameter.has_default and name not in self.backward.source.values:
                self.backward.refuse(f"'{name}' has no default, and is not a parameter of {self.forward.name}")
            return
        other = others.get(name) or others.get(name.removeprefix("grad_")) or others.get(name.removeprefix("d"))
        if other is None:
            self.backward.refuse(
                f"'{name}' is not an array of {self.forward.name}, nor named for one's gradient, as grad_x or dx is"
            )
        if is_array(parameter) != is_array(other) or (parameter.list_length is None) != (other.list_length is None):
            self.backward.refuse(f"'{name}' is not the same kind of parameter as '{other.name}' of {self.forward.name}")
        is_result = name != other.name and other.kind == "in"
        if is_array(parameter) and (parameter.kind != "in") != is_result:
            self.backward.refuse(f"'{name}' must be {'out or inout' if is_result else 'in'}")
        if name == other.name:
            (self.saved if is_array(parameter) else self.shared).append(name)
        elif (self.outgoing if is_result else self.incoming).setdefault(other.name, name) != name:
            self.backward.refuse(f"'{name}' is a second gradient of '{other.name}'")

    def refuse_to_differentiate(self, name: str, remedy: str) -> NoReturn:
        self.forward.refuse(f"'{name}' needs a gradient, which {self.backward.name} doesn't give; {remedy}")

    def values(self, given: Arguments, device: int | None) -> dict[str, Any]:
        """The backward call's sizes and scalars, from the forward call's `sizes` and the scalars that it was given."""
        if not all(name in given for name in self.shared):
            sizes = {p.name: given[p.name] for p in self.forward.size_parameters if p.name in given}
            given = {**self.forward.program(sizes, device).values, **given}
        return {name: given[name] for name in self.shared}
