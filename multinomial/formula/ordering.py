"""The order that a user has declared for a factor's levels."""

from typing import Any

from multinomial.formula import factors
from multinomial.formula.nodes import Apply, DataSummaries, Node
from multinomial.formula.values import as_factor, is_number

# The operations that change a factor's labels, reference or contrasts, but not its groups.
RECODINGS = (factors.to_factor, factors.relabelled, factors.with_contrast)


def declared_order(summaries: DataSummaries, node: Node) -> list[Any] | None:
    """Return a factor's levels in the order declared for them, whatever `relevel` did since."""
    template = summaries.template(node)
    levels = list(as_factor(template).levels)
    if not isinstance(node, Apply):
        return levels if getattr(template, "declared", True) else None
    if node.function not in RECODINGS:
        return levels if node.function is factors.binned or levels == [False, True] else None
    inner = summaries.template(node.operands[0])
    if node.function is factors.to_factor:
        closed = node.state[1]
        if not closed:  # the formula lists the levels
            return levels
        if is_number(inner):
            return sorted(levels)
    order = declared_order(summaries, node.operands[0])
    if order is None:
        return None
    if node.function is factors.relabelled:
        renamed = dict(zip(inner.levels, node.state[0], strict=True))
        return list(dict.fromkeys(renamed[level] for level in order))
    return [level for level in order if level in levels]
