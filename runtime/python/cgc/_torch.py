"""A graph as a PyTorch custom operator."""

import collections
import functools
import hashlib
import keyword
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from . import _core
from ._externs import is_array
from ._formulas import FUNCTIONS
from ._frameworks import CPU
from ._signature import Arguments, Gradients, Layout, Signature, each, is_size, members

NAMESPACE = "cgc"
_uses_of_name: collections.Counter[str] = collections.Counter()


def schema_type(parameter: _core.Parameter, position: int) -> str:
    if is_array(parameter):
        alias = "" if parameter.kind == "in" else f"(a{position}!)"
        return f"Tensor{alias}" + ("" if parameter.list_length is None else "[]")
    number = "float" if "float" in parameter.dtype else "bool" if parameter.dtype == "bool" else "SymInt"
    return number + ("" if parameter.is_number else "[]")


class Schema:
    """An operator's arguments. Those that may be left out are None by default."""

    def __init__(
        self, positional: Sequence[_core.Parameter], named: Sequence[_core.Parameter], optional: Iterable[str]
    ) -> None:
        self.positional, self.parameters = positional, [*positional, *named]
        self.takes_device = not any(map(is_array, positional))
        self._optional = set(optional)
        self._names = {self.spelling(parameter.name): parameter.name for parameter in self.parameters}

    def spelling(self, name: str) -> str:
        # torch.compile writes calls of the operator in Python.
        return name + "_" * (keyword.iskeyword(name) or (name == "device" and self.takes_device))

    def text(self, outputs: Sequence[_core.Parameter]) -> str:
        items = []
        for position, (spelling, parameter) in enumerate(zip(self._names, self.parameters)):
            form = "{}? {}=None" if parameter.name in self._optional else "{} {}"
            items.append(form.format(schema_type(parameter, position), spelling))
        items += ["Device? device=None"] * self.takes_device
        if len(items) > len(self.positional):
            items.insert(len(self.positional), "*")
        results = ", ".join("Tensor" if output.list_length is None else "Tensor[]" for output in outputs)
        return f"({', '.join(items)}) -> ({results})"

    def bind(self, positional: Sequence[Any], named: Arguments) -> dict[str, Any]:
        """By the graph's own names, without those that were left out."""
        given = {**dict(zip(self._names, positional)), **named}
        return {name: given[spelling] for spelling, name in self._names.items() if given.get(spelling) is not None}

    def call(self, operator: Callable[..., Any], arguments: Arguments) -> Any:
        values = [(spelling, arguments.get(name)) for spelling, name in self._names.items()]
        count = len(self.positional)
        return operator(*(value for _, value in values[:count]), **dict(values[count:]))


def public_schema(signature: Signature) -> Schema:
    """The graph's order, without its outputs. Sizes go by keyword, as does a default that precedes a required value."""
    given = [p for p in signature.parameters.values() if p.kind != "out"]
    optional = {p.name for p in given if is_size(p) or p.has_default or p.name in signature.source.values}
    optional -= {p.name for p in signature.inputs}
    last = max((i for i, p in enumerate(given) if p.name not in optional), default=-1)
    named = [p for i, p in enumerate(given) if is_size(p) or (p.name in optional and i < last)]
    return Schema([p for p in given if p not in named], named, optional)


def tensors_of(signature: Signature, arguments: Arguments) -> list[torch.Tensor]:
    return [tensor for parameter in signature.inputs for tensor in members(arguments[parameter.name])]


def index_of(device: torch.device) -> int | None:
    return device.index if device.type == "cuda" else CPU


def zeros(device: torch.device, layout: Layout) -> torch.Tensor:
    return torch.zeros(layout.shape, dtype=getattr(torch, layout.dtype), device=device)


def new_outputs(signature: Signature, arguments: Arguments, named: Arguments) -> dict[str, Any]:
    tensors = tensors_of(signature, arguments)
    device = tensors[0].device if tensors else named.get("device") or torch.get_default_device()
    layouts = signature.layouts(arguments, index_of(device))
    return {name: each(functools.partial(zeros, device), layout) for name, layout in layouts.items()}


def results(outputs: Arguments) -> Any:
    values = tuple(outputs.values())
    return values if len(values) > 1 else values[0] if values else None


def plain(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.resolve_conj().resolve_neg() if tensor.is_conj() or tensor.is_neg() else tensor).contiguous()


def accept_lazy_views(name: str) -> None:
    """PyTorch's own handling of them assumes that an operator returns the tensor that it mutates."""
    torch.library.impl(name, ["Conjugate", "Negative"], torch.library.fallthrough_kernel)


def run(signature: Signature, arguments: Arguments) -> None:
    """Takes every array. A compiled model chooses its own strides, so those that don't suit cost a copy."""
    dense = dict(arguments)
    for name in signature.array_names:
        dense[name] = each(plain, arguments[name])
    for name in signature.struct_names:
        if name in arguments:
            dense[name] = bytes(arguments[name])
    signature.function._run_as_operator(dense)
    for parameter in signature.written:
        for given, used in zip(members(arguments[parameter.name]), members(dense[parameter.name])):
            if given is not used:
                given.copy_(used)


def define_writer(
    name: str, signature: Signature, values: Sequence[_core.Parameter], kernel: Callable[[dict[str, Any]], None]
) -> Callable[[Arguments], None]:
    """An operator that takes every array and returns nothing, and so has no gradient."""
    arrays = [parameter for parameter in signature.parameters.values() if is_array(parameter)]
    schema = Schema(arrays, values, (parameter.name for parameter in values))
    operator = torch.library.custom_op(
        name,
        lambda *positional, **named: kernel(schema.bind(positional, named)),
        mutates_args=[schema.spelling(parameter.name) for parameter in signature.written],
        schema=schema.text([]),
    )
    accept_lazy_views(name)

    def call(arguments: Arguments) -> None:
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_of(signature, arguments)):
            signature.refuse("it has no gradient, but a tensor requires one; detach that, or use torch.no_grad()")
        schema.call(operator, arguments)

    return call


def define_mutating(name: str, signature: Signature) -> None:
    """In two layers, since torch.compile can't trace one operator that both mutates and returns a list."""
    schema = public_schema(signature)
    torch.library.define(name, schema.text(signature.outputs), tags=torch.Tag.pt2_compliant_tag)
    accept_lazy_views(name)
    values = [parameter for parameter in signature.parameters.values() if not is_array(parameter)]
    write = define_writer(f"{name}_into", signature, values, functools.partial(run, signature))

    @torch.library.impl(name, "CompositeImplicitAutograd")
    def allocate_and_write(*positional: Any, **named: Any) -> Any:
        arguments = schema.bind(positional, named)
        outputs = new_outputs(signature, arguments, named)
        write(arguments | outputs)
        return results(outputs)


def define_functional(name: str, signature: Signature, gradients: Gradients | None) -> None:
    schema = public_schema(signature)

    def kernel(*positional: Any, **named: Any) -> Any:
        arguments = schema.bind(positional, named)
        outputs = new_outputs(signature, arguments, named)
        run(signature, arguments | outputs)
        return results(outputs)

    def trace(*positional: Any, **named: Any) -> Any:
        return results(new_outputs(signature, schema.bind(positional, named), named))

    operator = torch.library.custom_op(name, kernel, mutates_args=(), schema=schema.text(signature.outputs))
    operator.register_fake(trace)
    if gradients:
        derivative = Derivative(f"{name}_backward", schema, gradients)
        operator.register_autograd(derivative.backward, setup_context=derivative.remember)


class Derivative:
    """An operator's backward graph, as autograd calls it."""

    def __init__(self, name: str, schema: Schema, gradients: Gradients) -> None:
        self.schema, self.gradients = schema, gradients
        self.values = [p for p in gradients.forward.parameters.values() if is_size(p) or p.name in gradients.shared]
        self.write = define_writer(name, gradients.backward, self.values, self._kernel)

    def _kernel(self, arguments: dict[str, Any]) -> None:
        backward = self.gradients.backward
        given = {p.name: arguments.pop(p.name) for p in self.values if p.name in arguments}
        device = tensors_of(backward, arguments)[0].device
        run(backward, arguments | self.gradients.values(given, index_of(device)))

    def remember(self, ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Arguments = {}) -> None:
        gradients, forward = self.gradients, self.gradients.forward
        arguments = self.schema.bind(inputs, keyword_only_inputs)
        outputs = dict(zip((p.name for p in forward.outputs), output if len(forward.outputs) > 1 else [output]))
        ctx.mark_non_differentiable(
            *(t for name in outputs.keys() - gradients.incoming for t in members(outputs[name]))
        )
        ctx.values = {p.name: arguments[p.name] for p in self.values if p.name in arguments} | forward.sizes(arguments)
        ctx.layouts = {
            name: each(lambda t: (t.shape, t.dtype, t.device), arguments[name]) for name in gradients.outgoing
        }
        arrays = arguments | outputs
        ctx.saved = {name: each(lambda _: None, arrays[name]) for name in gradients.saved}
        ctx.save_for_backward(*(tensor for name in gradients.saved for tensor in members(arrays[name])))

    def backward(self, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        gradients, tensors = self.gradients, iter(ctx.saved_tensors)
        arguments = ctx.values | {name: each(lambda _: next(tensors), places) for name, places in ctx.saved.items()}
        for output, gradient in zip(gradients.forward.outputs, incoming):
            if output.name in gradients.incoming:
                arguments[gradients.incoming[output.name]] = gradient
        for name, own_name in gradients.outgoing.items():
            arguments[own_name] = each(lambda t: torch.zeros(t[0], dtype=t[1], device=t[2]), ctx.layouts[name])
        found = []
        for parameter, is_needed in zip(self.schema.positional, ctx.needs_input_grad):
            if parameter.name in gradients.outgoing:
                found.append(arguments[gradients.outgoing[parameter.name]])
            elif any(members(is_needed)):
                gradients.refuse_to_differentiate(parameter.name, "detach it")
            else:
                found.append(each(lambda _: None, is_needed))
        self.write(arguments)
        return tuple(found)


def names_constants(signature: Signature) -> bool:
    parameters = signature.parameters.values()
    texts = [text for p in parameters for text in (*p._written_extents, p._written_length, p._written_default)]
    words = set(re.findall(r"\b[^\W\d]\w*", " ".join(texts)))
    return bool(words - {*signature.parameters, *FUNCTIONS, "true", "false"})


def default_name(signatures: Sequence[Signature]) -> str:
    """torch.compile's disk cache knows an operator only by its name, so that changes with whatever tracing reads."""
    traced = [
        (repr(s.function), [(p._written_extents, p._written_length, p._written_default) for p in s.parameters.values()])
        for s in signatures
    ]
    # What a macro or a constant in an extent stands for may differ in the next process.
    salt = os.urandom(8) if any(map(names_constants, signatures)) else b""
    digest = hashlib.sha256(repr((traced, [s.source.values for s in signatures])).encode() + salt).hexdigest()[:8]
    name = re.sub(r"\W|^(?=\d)", "_", f"{signatures[0].name}_{digest}", flags=re.ASCII)
    _uses_of_name[name] += 1
    return name if _uses_of_name[name] == 1 else f"{name}_{_uses_of_name[name]}"


def register(forward: Signature, backward: Signature | None, name: str | None) -> Any:
    gradients = Gradients(forward, backward) if backward else None
    namespace, _, name = (name or default_name([forward, backward] if backward else [forward])).rpartition("::")
    namespace = namespace or NAMESPACE
    if forward.written == forward.outputs:
        define_functional(f"{namespace}::{name}", forward, gradients)
    else:
        define_mutating(f"{namespace}::{name}", forward)
    return getattr(getattr(torch.ops, namespace), name).default
