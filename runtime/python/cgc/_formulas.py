"""Works out an extent from its text, so that sizes which a framework keeps symbolic stay so."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any


class NotPlain(Exception):
    """Only the compiler can work it out."""


def quotient(a: Any, b: Any) -> Any:
    if a < 0 or b <= 0:  # C++ and Python round these differently.
        raise NotPlain
    return a // b


OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: quotient,
    ast.Mod: lambda a, b: a - quotient(a, b) * b,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "ceil_div": lambda a, b: quotient(a, b) if a < 0 else quotient(a + b - 1, b),
    "min": min,
    "max": max,
}


@functools.cache
def parse(text: str) -> ast.expr | None:
    try:
        return ast.parse(f"({text})", mode="eval").body
    except SyntaxError:
        return None


def value_of(node: ast.expr | None, sizes: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name) if name in sizes:
            return sizes[name]
        case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
            return OPERATORS[type(operation)](value_of(left, sizes), value_of(right, sizes))
        case ast.Call(ast.Name(name), [left, right]) if name in FUNCTIONS:
            return FUNCTIONS[name](value_of(left, sizes), value_of(right, sizes))
    raise NotPlain


def evaluate(text: str, sizes: Mapping[str, Any]) -> Any:
    """Takes the arithmetic on sizes and literals that C++ and Python spell alike, and raises NotPlain for the rest."""
    try:
        value = sizes[text] if text in sizes else value_of(parse(text), sizes)
    except ValueError:  # A negative shift.
        raise NotPlain from None
    if value < 0:
        raise NotPlain
    return value
