"""Reading data files. See docs/files.md.

Delimited text and workbooks become a `grid` of cells. `table` finds the header and the rows
in it, `columns` gives each column a type, and `totals` refuses a row of totals. `bulk` is a
shortcut for long text files. The other formats store their types, and `labelled` applies their
value labels.
"""

from multinomial.data.files.contents import Contents, Doubt
from multinomial.data.files.formats import read, read_contents

__all__ = ["Contents", "Doubt", "read", "read_contents"]
