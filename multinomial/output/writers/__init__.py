"""A table's cells as text, LaTeX, HTML, Markdown, Word and spreadsheets."""
