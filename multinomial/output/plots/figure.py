"""A figure that takes a title well. It needs matplotlib, so it is imported only to draw."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from multinomial.output.plots.fonts import families_for


class PaperFigure(Figure):
    """Text that is added later finds a font for its script, and a title goes above the key."""

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            _fall_back(text)
        super().draw(renderer)

    def suptitle(self, t: str, **properties: Any) -> Text:
        title = super().suptitle(t, **properties)
        _fall_back(title)
        engine = self.get_layout_engine()
        if self.legends and isinstance(engine, ConstrainedLayoutEngine):
            # The layout gives a title and a key the same strip, so place the key below it, and
            # keep its height free.
            key = self.legends[0]
            above, own = (each.get_window_extent().height / self.dpi for each in (title, key))
            lower = offset_copy(self.transFigure, self, y=-(above + 0.06))
            key.set_bbox_to_anchor((0, 0, 1, 1), lower)
            engine.set(rect=(0, 0, 1, 1 - (own + 0.06) / self.get_figheight()))
        return title


def _fall_back(text: Text) -> None:
    if (families := families_for(text.get_text(), text.get_fontfamily())) != text.get_fontfamily():
        text.set_fontfamily(families)
