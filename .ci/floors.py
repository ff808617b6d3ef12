"""Print pip constraints that pin what the package and its tests need to pyproject.toml's floors."""

import re
import sys
import tomllib
from pathlib import Path

TOOLS = {"dev", "docs"}  # extras that only ever run at their newest

if __name__ == "__main__":
    path = Path(__file__).parent.parent / "pyproject.toml"
    project = tomllib.loads(path.read_text("utf-8"))["project"]
    requirements = set(project["dependencies"])
    for extra, own in project["optional-dependencies"].items():
        if extra not in TOOLS:
            requirements.update(own)
    for requirement in sorted(requirements):
        if requirement.startswith(project["name"] + "["):
            continue
        found = re.match(r"([\w.-]+)[^;]*?>=\s*([\w.]+)[^;]*(;.*)?", requirement)
        if not found:
            sys.exit(f"{requirement!r} in pyproject.toml needs a floor, written as name>=version.")
        print(f"{found[1]}=={found[2]}{found[3] or ''}")
