"""What the emitters must keep out of a repro's text. The repro loads each such piece from a file."""

from collections.abc import Callable
from dataclasses import dataclass, field

from clmin.plan.includes import DIRECTORY
from clmin.trace.values import Memory

INCLUDES = DIRECTORY + "/"
_PREFIX = "private-"
MISSING = "is missing. It is the application's own, and was withheld; ask the reporter for it."


@dataclass(frozen=True)
class Withholding:
    is_private_text: Callable[[bytes], bool] = lambda text: False
    is_private_data: Callable[[Memory], bool] = lambda memory: False
    has_includes: bool = False  # the include files are withheld, with their names
    names: dict[bytes, str] = field(default_factory=dict)  # of the files so far, by content

    def file_name(self, content: bytes, suffix: str) -> str:
        """Both repros share it. It is a number, since a hash would give a short secret away."""
        return self.names.setdefault(content, f"{_PREFIX}{len(self.names) + 1}.{suffix}")

    def holds(self, file: str) -> bool:
        return file.startswith(_PREFIX) or (self.has_includes and file.startswith(INCLUDES))
