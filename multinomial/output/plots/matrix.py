"""The confusion matrix, shaded."""

from typing import Any

import numpy as np
from wcwidth import width

from multinomial.output.plots import canvas


def draw_matrix(
    shares: np.ndarray, cells: list[list[str]], labels: list[str], x: str, y: str, ax: Any
) -> Any:
    """Shade by each row's shares, so that a rare class shows as well as a common one."""
    names = [canvas.folded(label, 24) for label in labels]
    longest = max(width(line) for name in names for line in name.split("\n"))
    digits = max(len(cell) for row in cells for cell in row)
    side = max(2.8, len(labels) * max(0.55, 0.085 * digits))
    if ax is None:
        margin = 0.6 + 0.07 * longest
        (axes,) = canvas.new_axes(1, 1, (side + margin, side + margin))
    else:
        (axes,) = canvas.given_axes(ax, 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else "black"
        look = {"ha": "center", "va": "center", "color": colour, "fontsize": canvas.FONT_POINTS}
        axes.text(column, row, cells[row][column], **look)
    canvas.dress(axes, x=canvas.folded(x, 14 * side), y=y)
    canvas.category_ticks(axes, labels, 14 * side)
    axes.set_yticks(range(len(labels)), names, **canvas.as_typed(*names))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if ax is None:
        canvas.make_room([axes], 1, side)
    return canvas.figure_of(axes)
