"""A text file's lines, and the rows of cells that they make."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.files.contents import Origin, option

_PIECE_BYTES = 2**18


def pieces(data: bytes) -> Iterator[np.ndarray]:
    """Yield the bytes of whole lines, as arrays that are small enough to stay in the cache."""
    codes, start = np.frombuffer(data, np.uint8), 0
    while start < len(data):
        stop = data.find(b"\n", start + _PIECE_BYTES) + 1 or len(data)
        yield codes[start:stop]
        start = stop


class Lines:
    """The lines of UTF-8 text, as `bytes.splitlines(True)` gives them, but cut only on demand."""

    def __init__(self, data: bytes) -> None:
        starts, has_returns = [np.zeros(1, int)], b"\r" in data
        for codes in pieces(data):
            ends = codes == ord("\n")
            if has_returns:
                ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
            ends[-1] = True
            starts.append(np.flatnonzero(ends) + (starts[-1][-1] + 1))
        self.data, self._starts = data, np.concatenate(starts).data

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, at: int) -> bytes:
        return self.data[self._starts[at] : self._starts[at + 1]]

    def joined(self, start: int, stop: int) -> bytes:
        return self.data[self._starts[min(start, len(self))] : self._starts[min(stop, len(self))]]

    def nonempty(self, numbers: np.ndarray) -> np.ndarray:
        """Return those of some lines that are not empty."""
        firsts = np.frombuffer(self.data, np.uint8)[np.asarray(self._starts)[numbers]]
        return numbers[(firsts != ord("\n")) & (firsts != ord("\r"))]

    def take(self, numbers: np.ndarray) -> bytes:
        """Join some lines, which are in order."""
        starts, breaks = np.asarray(self._starts), np.flatnonzero(np.diff(numbers) > 1)
        firsts, lasts = numbers[np.append(0, breaks + 1)], numbers[np.append(breaks, -1)]
        spans = map(slice, starts[firsts].tolist(), starts[lasts + 1].tolist())
        return b"".join(map(memoryview(self.data).__getitem__, spans))


def rows_of(
    lines: Lines, part: range, dialect: dict[str, Any], origin: Origin, check: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row of some lines with the line where it starts, and refuse stray quotes."""
    # An empty last line is an empty row, unless a quote is still open and swallows it.
    reader = csv.reader(chain((lines[at].decode() for at in part), ["\n"]), **dialect)
    end, width = part.start, 0  # the width is that of the latest row of the table
    # Spaces after a separator are padding or, if the file has none, a sign of prose.
    after = " *" if dialect["skipinitialspace"] else "" if origin.sep == "\t" else "(?! )"
    separators = re.compile((re.escape(dialect["delimiter"]) + after).encode()).findall
    for row in reader:
        start, end = end, part.start + reader.line_num
        # A quote is stray if the lines of its row would be whole rows without it.
        is_odd = check and (end - start > 1 or 0 < len(row) < width) and b'"' in lines[start]
        odd = lines.joined(start, end).splitlines(True) if is_odd else []
        whole = sum(len(separators(line)) == (width or len(row)) - 1 > 0 for line in odd)
        if (row and end > part.stop) or 2 * whole > len(odd):
            raise MultinomialError(
                f'A quote (") that opens a cell in {origin.place(start + 1)} seems to swallow the '
                f"cells after it. Set {option('quote')} to '' if quotes are plain text in this "
                "file, or to '\"' if they are all meant and closed."
            )
        width = len(row) if len(row) > 1 else width
        yield start + 1, row
