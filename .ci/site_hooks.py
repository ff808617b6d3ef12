"""MkDocs hooks, which let the same pages read well on GitHub and on the site."""

import html
import importlib
import inspect
import logging
import posixpath
import re
import sys
from pathlib import Path

from math_core import LatexError, LatexToMathML
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
# Pages outside docs/, and their names on the site.
OUTSIDE = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
}
CODE_OR_LINK = re.compile(
    r"^```.*?^```|`[^`\n]+`|(?P<label>!?\[[^\]\n]*\])\((?P<path>[^)#:\s]+)(?P<anchor>#[^)\s]*)?\)",
    re.DOTALL | re.MULTILINE,
)
EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
log = logging.getLogger("mkdocs.hooks")


def reference_pages():
    """Return the API reference by file name: a page for each public class and module."""
    sys.path.insert(0, str(ROOT))
    package = importlib.import_module("multinomial")
    sys.path.pop(0)
    pages = {"functions": "# Functions\n", "errors": "# Errors and warnings\n"}
    for name in [*package.__all__, "sklearn"]:
        value, entry = getattr(package, name, None), f"\n::: multinomial.{name}\n"
        if inspect.isfunction(value):
            pages["functions"] += entry
        elif inspect.isclass(value) and issubclass(value, Exception):
            pages["errors"] += entry
        else:
            pages[name] = f"---\ntitle: {name}\n---\n{entry}    options:\n      heading_level: 1\n"
    return {f"api/{name}.md": text for name, text in pages.items()}


def listed(nav):
    if isinstance(nav, str):
        return {nav}
    return set().union(*map(listed, nav.values() if isinstance(nav, dict) else nav))


def on_files(files, config):
    """Add the outside pages and the reference, and list every page that `nav` leaves out."""
    for source, name in OUTSIDE.items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / source)))
    unlisted = {page.src_uri for page in files.documentation_pages()} - listed(config.nav)
    if unlisted:
        config.nav.append({"More": sorted(unlisted)})
    reference = reference_pages()
    for name, text in reference.items():
        files.append(File.generated(config, name, content=text))
    config.nav.append({"API reference": list(reference)})
    return files


def on_page_markdown(markdown, page, **_):
    """Point links at the site's pages. A file that isn't on the site is named by its path."""
    name = page.file.src_uri
    folder = "" if name in OUTSIDE.values() else posixpath.dirname(f"docs/{name}")

    def relink(match):
        if not match["path"]:
            return match[0]
        path = posixpath.normpath(posixpath.join(folder, match["path"]))
        if path in OUTSIDE or path.startswith("docs/"):
            target = OUTSIDE.get(path, path.removeprefix("docs/"))
            target = posixpath.relpath(target, posixpath.dirname(name) or ".")
            return f"{match['label']}({target}{match['anchor'] or ''})"
        if not (ROOT / path).exists():
            log.warning("%s links to %s, which doesn't exist", name, path)
        label = match["label"].lstrip("!")[1:-1]
        return f"`{path}`" if label.strip("`") in path else f"{label} (`{path}`)"

    return CODE_OR_LINK.sub(relink, markdown)


def on_page_content(content, page, **_):
    """Write equations as MathML, which browsers draw with no script."""
    converter = LatexToMathML(allow_unreliable_rendering=True)  # allows \widetilde

    def mathml(match):
        latex, block = html.unescape(match[2]), match[1] == "div"
        try:
            result = converter.convert_with_local_state(latex, displaystyle=block)
        except LatexError as error:
            log.warning("%s has a faulty equation: %s", page.file.src_uri, error)
            return match[0]
        return f"<p>{result}</p>" if block else result

    content = EQUATION.sub(mathml, content)
    # In a table, GitHub needs a pipe escaped even in code. Python-Markdown keeps the backslash.
    return re.sub(r"<td.*?</td>", lambda cell: cell[0].replace("\\|", "|"), content)
