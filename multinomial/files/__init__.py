"""Reading data files. See docs/files.md.

Delimited text and workbooks become rows of cells. `layout` finds the header and the data among
them, `columns` gives each column a type, and `table` makes the frame. In a long text file, `bulk`
has pandas parse the data. The other formats declare their types, and `labelled` applies their
value labels, missing codes and dates.
"""

from multinomial.files.contents import Contents, Problem
from multinomial.files.formats import read, read_contents

__all__ = ["Contents", "Problem", "read", "read_contents"]
