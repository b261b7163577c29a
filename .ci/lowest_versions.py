"""Print the lowest version that pyproject.toml allows of each dependency, and of the named extras."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
named = re.findall(r"\w+", " ".join(sys.argv[1:]))
extras = [line for extra in named for line in project["optional-dependencies"][extra]]
# An extra comes later, so the higher bound that it sets for a dependency wins.
bounds = (re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", line) for line in project["dependencies"] + extras)
for name, version in dict(bound.groups() for bound in bounds).items():
    print(f"{name}=={version}")
