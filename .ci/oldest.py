"""Print pip constraints that pin each run-time dependency to its declared minimum."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + [
    line
    for extra in ("parquet", "sql", "dask", "microarray", "onnx")
    for line in extras[extra]
]:
    name, version = re.sub(r"\[.*\]", "", requirement).split(">=")
    print(f"{name}=={version}")
# The oldest pandas cannot read the time zones of a much later dateutil.
print("python-dateutil<3")
