"""SPIR-V modules as files of their own, and what the report says of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clmin.check.il import il_programs
from clmin.kernel.spirv.names import NEUTRAL, texts_in
from clmin.render.wording import WORD
from clmin.text import counted
from clmin.trace.blobs import content_hash
from clmin.trace.model import Trace

MODULE_FILE = re.compile(r"module-\w+\.spv")
LISTING_SUFFIX = "asm"
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Listing:
    module: str  # the file's name
    text: str = ""  # its disassembly
    remark: str = ""  # what the validator says, or why there is no disassembly


def module_file_name(content: bytes) -> str:
    return f"module-{content_hash(content)[:8]}.spv"


def remaining_modules(trace: Trace) -> Iterator[str]:
    """Lists every name and string that is left in each."""
    for module in dict.fromkeys(program.module for program in il_programs(trace)):
        texts = [text for text in texts_in(module) if not all(map(NEUTRAL.fullmatch, WORD.findall(text)))]
        shown = ", ".join(text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT) for text in texts)
        size = (
            f"{counted(len(module.kernels), 'kernel')} and {counted(len(module.instructions), 'instruction')}"
        )
        yield f"a SPIR-V module of {size}" + f", with the names and strings {shown}" * bool(texts)
