"""Count the arithmetic in a function's matrix products.

XLA's own cost analysis counts the body of a loop once, however often it runs.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr


def product_flops(function: Callable[..., Any], *arguments: Any) -> int:
    """Two for each multiply-add on which a result depends."""
    program = jax.make_jaxpr(function)(*arguments).jaxpr
    return _count(dce_jaxpr(program, [True] * len(program.outvars))[0])


def _count(program: Jaxpr) -> int:
    total = 0
    for equation in program.eqns:
        kind, options = equation.primitive.name, equation.params
        inner = sum(map(_count, jaxprs_in_params(options)))
        if kind == "dot_general":
            (summed, _), _ = options["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * equation.outvars[0].aval.size
        elif inner and kind in ("while", "cond"):
            raise ValueError(f"the products inside a `{kind}` cannot be counted")
        total += inner * (options["length"] if kind == "scan" else 1)
    return total
