"""Arithmetic on covariates. An expression is parsed and its tree is walked; it is never run as code."""

import ast
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_UNARY = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "abs": np.abs}
_EXTREMES = {"min": np.minimum, "max": np.maximum}
_LONGEST = 300


def evaluate(expression: str, covariate: Callable[[str], Any]) -> Any:
    """Raises `ValueError` for anything but arithmetic. Where that is undefined the result is not finite."""

    def walk(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.Name(name):
                return covariate(name)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](walk(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](walk(left), walk(right))
            case ast.Compare(left, operators, rest) if {*map(type, operators)} <= _OPERATORS.keys():
                pairs = zip(operators, pairwise(map(walk, [left, *rest])), strict=True)
                return reduce(np.multiply, (_OPERATORS[type(op)](*pair) for op, pair in pairs), 1.0)
            case ast.IfExp(test, body, otherwise):
                return np.where(walk(test), walk(body), walk(otherwise))
            case ast.Call(ast.Name(name), [argument], []) if name in _UNARY:
                return _UNARY[name](walk(argument))
            case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in _EXTREMES:
                return reduce(_EXTREMES[name], map(walk, arguments))
        raise ValueError(
            f"{ast.unparse(node)!r} is not allowed. Use numbers, covariates, + - * / **, comparisons, "
            f"'a if test else b', and {', '.join(_UNARY | _EXTREMES)}."
        )

    if len(expression) > _LONGEST:
        raise ValueError(f"An expression has at most {_LONGEST} characters. Split it into several effects.")
    try:
        with np.errstate(all="ignore"):
            return walk(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, RecursionError) as error:
        raise ValueError(f"{expression!r} is not an arithmetic expression: {error.args[0]}.") from None


def names(expression: str) -> list[str]:
    """The covariates that it uses."""
    found: dict[str, float] = {}
    evaluate(expression, lambda name: found.setdefault(name, 1.0))
    return list(found)
