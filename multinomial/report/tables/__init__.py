"""One neutral table, its layout on a page, and a small writer for each format."""
