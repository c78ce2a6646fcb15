"""A graph as a JAX function: one custom call, which XLA hands to xla.cpp."""

import atexit
import collections
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy

from . import _core
from ._externs import is_array
from ._signature import Arguments, Gradients, Layout, Signature, each, is_size, members
from ._source import integer

TARGET = "cgc_graph"


@dataclass(frozen=True)
class CustomCall:
    """All but the operands of a call in a compiled function."""

    signature: Signature
    #: Gives the operands their names.
    tree: Any
    constants: dict[str, Any]
    traced_scalars: dict[str, jax.ShapeDtypeStruct]

    def run(self, buffers: list[_core.XlaBuffer]) -> None:
        arguments = self.tree.unflatten(buffers)
        for name, layout in self.traced_scalars.items():
            value = numpy.frombuffer(arguments[name].contents(), layout.dtype).reshape(layout.shape)
            arguments[name] = plain(self.signature.parameters[name], value)
        self.signature.function._run_as_operator(arguments | self.constants)


# XLA may run a compiled function at any time, so none is forgotten.
_calls: dict[int, CustomCall] = {}
_numbers: dict[Any, int] = collections.defaultdict(itertools.count().__next__)

for platform, handler in _core.open_xla(lambda number, buffers: _calls[number].run(buffers)).items():
    jax.ffi.register_ffi_target(TARGET, handler, platform)
atexit.register(_core.close_xla)


def plain(parameter: _core.Parameter, value: Any) -> Any:
    """A copy of a scalar, in types whose `repr` tells values apart."""
    if isinstance(value, jax.Array):
        value = numpy.asarray(value)
    if parameter._is_struct:
        return bytes(memoryview(value))
    if isinstance(value, (list, tuple)):
        return [plain(parameter, lane) for lane in value]
    return value.tolist() if hasattr(value, "tolist") else value


def launch(signature: Signature, operands: Arguments, constants: Arguments) -> dict[str, Any]:
    """`operands` has every array, and the traced scalars. Gives the new values of the arrays that are written."""
    leaves, tree = jax.tree.flatten(operands)
    positions = tree.unflatten(range(len(leaves)))
    written, results = jax.tree.flatten({parameter.name: positions[parameter.name] for parameter in signature.written})
    scalars = {
        name: jax.ShapeDtypeStruct(value.shape, value.dtype)
        for name, value in operands.items()
        if not is_array(signature.parameters[name])
    }
    number = _numbers[signature, tree, repr(constants), repr(scalars)]
    _calls[number] = CustomCall(signature, tree, dict(constants), scalars)
    call = jax.ffi.ffi_call(
        TARGET,
        [jax.typeof(leaves[position]) for position in written],
        vmap_method="sequential",
        input_output_aliases={position: result for result, position in enumerate(written)},
    )
    return dict(results.unflatten(call(*leaves, number=numpy.int64(number))))


def bind(signature: Signature, positional: tuple[Any, ...], named: Arguments) -> tuple[dict[str, Any], dict[str, Any]]:
    """The operands, and the sizes and scalars that are known while tracing."""
    order = [p.name for p in signature.parameters.values() if not is_size(p) and p.kind != "out"]
    if len(positional) > len(order):
        signature.refuse("there are too many positional arguments; sizes go by keyword, and outputs are returned")
    given = dict(zip(order, positional))
    for name in named:
        if name in given:
            signature.refuse(f"'{name}' is given twice")
        if name not in signature.parameters or signature.parameters[name].kind == "out":
            signature.refuse(f"there is no input '{name}'")
    given |= named
    operands, constants = {}, {}
    for name, parameter in signature.parameters.items():
        value = given.get(name)
        if value is None:
            if parameter in signature.inputs:
                signature.refuse(f"'{name}' is missing")
        elif is_size(parameter):
            constants[name] = integer(name, value)
        elif parameter.list_length is not None:
            if not isinstance(value, (list, tuple)):
                signature.refuse(f"'{name}' must be a list or a tuple of arrays, not {type(value).__name__}")
            operands[name] = [jax.numpy.asarray(member) for member in value]
        elif is_array(parameter) or any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
            operands[name] = jax.numpy.asarray(value)
        else:
            constants[name] = plain(parameter, value)
    return operands, constants


def evaluate(signature: Signature, operands: Arguments, constants: Arguments) -> dict[str, Any]:
    def zeros(name: str, layout: Layout) -> Any:
        if jax.dtypes.canonicalize_dtype(layout.dtype) != jax.numpy.dtype(layout.dtype):
            signature.refuse(f"'{name}' is {layout.dtype}, which JAX has only with jax_enable_x64")
        return jax.numpy.zeros(*layout)

    layouts = signature.layouts({**operands, **constants}, None)
    outputs = {name: each(functools.partial(zeros, name), layout) for name, layout in layouts.items()}
    return launch(signature, {**operands, **outputs}, constants)


def differentiable(gradients: Gradients, constants: Arguments, sizes: Arguments) -> Callable[[Arguments], Any]:
    evaluated = functools.partial(evaluate, gradients.forward, constants=constants)

    def remember(primals: Arguments) -> tuple[Any, Any]:
        for name, primal in primals.items():
            if name not in gradients.outgoing and any(member.perturbed for member in members(primal)):
                gradients.refuse_to_differentiate(name, "use jax.lax.stop_gradient")
        operands = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)
        outputs = evaluated(operands)
        return outputs, (operands, {name: outputs[name] for name in gradients.saved if name in outputs})

    def dense(cotangent: Any) -> Any:
        if isinstance(cotangent, jax.custom_derivatives.SymbolicZero):
            return jax.numpy.zeros(cotangent.shape, cotangent.dtype)
        # JAX's cotangent of a complex number is the conjugate of the gradient of its two parts.
        return cotangent.conj()

    def backward(remembered: Any, cotangents: Arguments) -> tuple[Any]:
        operands, outputs = remembered
        known = operands | outputs
        values = gradients.values({**known, **constants, **sizes}, None)
        arrays = {name: known[name] for name in gradients.saved + gradients.shared if name in known}
        arrays |= {own: each(dense, cotangents[name]) for name, own in gradients.incoming.items()}
        arrays |= {own: each(jax.numpy.zeros_like, operands[name]) for name, own in gradients.outgoing.items()}
        found = launch(gradients.backward, arrays, {name: values[name] for name in values if name not in arrays})
        given = {name: each(jax.numpy.conj, found[own]) for name, own in gradients.outgoing.items()}
        return (dict.fromkeys(operands) | given,)

    function = jax.custom_vjp(lambda operands: evaluated(operands))
    function.defvjp(remember, backward, symbolic_zeros=True)
    return function


def function_of(forward: Signature, backward: Signature | None) -> Callable[..., Any]:
    gradients = Gradients(forward, backward) if backward else None
    names = [parameter.name for parameter in forward.written]
    outputs = collections.namedtuple("Outputs", names, rename=True)  # type: ignore[misc]

    def function(*positional: Any, **named: Any) -> Any:
        operands, constants = bind(forward, positional, named)
        if gradients:
            written = differentiable(gradients, constants, forward.sizes(operands | constants))(operands)
        else:
            written = evaluate(forward, operands, constants)
        return outputs(*(written[name] for name in names)) if len(names) > 1 else written[names[0]]

    function.__name__ = function.__qualname__ = forward.name
    return function
