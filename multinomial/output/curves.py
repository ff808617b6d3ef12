"""Recognising splines and polynomials, so that a table can name them briefly."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from multinomial.data.sample import Specification
from multinomial.errors import listing
from multinomial.formula.bases import polynomials, raw_powers, spline_columns
from multinomial.formula.nodes import Apply, Node
from multinomial.formula.tree import Call, Expression, text_of
from multinomial.output.prose import first_argument

_SPLINES = {"ns": "natural cubic spline", "bs": "B-spline", "rcs": "restricted cubic spline"}


@dataclass(frozen=True)
class CurveTerm:
    """A spline or polynomial in `argument`.

    `basis` has the call and what it learnt from the data: one call can give other knots on
    other rows, and then its coefficients mean something else.
    """

    kind: str
    argument: Expression
    basis: Hashable
    description: str = field(compare=False)


def curve_of(spec: Specification, text: str) -> CurveTerm | None:
    """Return the curve that a variable of the formula is, if it is one."""
    call = spec.formula.variables[text]
    if not isinstance(call, Call) or call.function not in (*_SPLINES, "poly"):
        return None
    if text not in spec.design.variables:
        return None
    node = spec.design.variables[text].node
    learnt = node.state if isinstance(node, Apply) else ()
    basis = (text, *(tuple(np.ravel(each).tolist()) for each in learnt))
    kind = "polynomial" if call.function == "poly" else "spline"
    return CurveTerm(kind, first_argument(call), basis, _description(call, node))


def _description(call: Call, node: Node) -> str:
    if isinstance(node, Apply) and node.function is raw_powers:
        return f"powers up to {node.state[0]}"
    if isinstance(node, Apply) and node.function is polynomials:
        return f"orthogonal, of degree {len(node.state[0]) - 1}"
    if isinstance(node, Apply) and node.function is spline_columns:
        knots, _, degree, _ = node.state
        name = _SPLINES[call.function] + f" of degree {degree}" * (call.function == "bs")
        return f"{name} with knots at {_knots_text(np.unique(knots))}"
    if isinstance(node, Apply) and call.function == "rcs":
        return f"{_SPLINES['rcs']} with knots at {_knots_text(node.state[0])}"
    return text_of(call)


def _knots_text(knots: np.ndarray) -> str:
    """List knots to 4 significant digits, or as many more as tell them apart."""
    for digits in range(4, 17):
        rounded = [float(f"{knot:.{digits}g}") for knot in knots]
        if len(set(rounded)) == len(rounded):
            break
    return listing([f"{knot:.15g}" for knot in rounded], 20)


def curve_tags(specs: list[Specification]) -> dict[CurveTerm, str]:
    """Call each curve "spline" or "polynomial", with a number if its variable has several."""
    alike: dict[Hashable, dict[CurveTerm, None]] = {}
    for spec in specs:
        for curve in filter(None, (curve_of(spec, text) for text in spec.design.variables)):
            alike.setdefault((curve.kind, curve.argument), {})[curve] = None
    return {
        curve: f"{curve.kind} {number}" if len(curves) > 1 else curve.kind
        for curves in alike.values()
        for number, curve in enumerate(curves, 1)
    }
