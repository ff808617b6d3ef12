"""Run the Python blocks of Markdown pages, and notebooks, each in an empty folder.

python .ci/examples.py [--save] FILE...     (--save stores a notebook's new output)
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def run_page(path, folder):
    blocks = re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    script = Path(folder) / "page.py"
    script.write_text("\n".join(blocks), "utf-8")
    subprocess.run([sys.executable, script], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def run_notebook(path, folder, save):
    notebook = nbformat.read(path, as_version=4)
    shutil.copytree(path.parent / "data", Path(folder, "data"))
    resources = {"metadata": {"path": folder}}
    NotebookClient(notebook, timeout=900, record_timing=False, resources=resources).execute()
    if save:
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            # A finished progress bar leaves an empty display behind.
            cell.outputs = [each for each in cell.outputs if each.get("data") != {"text/plain": ""}]
        nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in (Path(name) for name in sys.argv[1:] if name != "--save"):
        print(path, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            if path.suffix == ".md":
                run_page(path, folder)
            else:
                run_notebook(path, folder, "--save" in sys.argv)
