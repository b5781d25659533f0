"""Finds LLVM's tools, which distributions install under their version's number."""

import os
import re
import shutil
from functools import cache
from pathlib import Path


@cache
def oldest_tool(name: str) -> str | None:
    """Returns the oldest on the PATH, since Oclgrind reads the bitcode of its own LLVM and of older ones."""
    found = (path for folder in os.get_exec_path() for path in Path(folder).glob(f"{name}-*"))
    versions = ((re.fullmatch(rf"{name}-(\d+)", path.name), str(path)) for path in found)
    numbered = [(int(version[1]), path) for version, path in versions if version]
    return min(numbered, key=lambda each: each[0])[1] if numbered else shutil.which(name)
