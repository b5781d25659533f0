"""What a trace is made of. With no replay, that shows where one repro cannot account for another trace."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.check.il import code_blocks, il_programs
from clmin.kernel.parse.tokens import Token, flat_tokens
from clmin.kernel.parse.vocabulary import OPTIONAL_QUALIFIERS, is_builtin
from clmin.kernel.spirv.module import Instruction
from clmin.trace.dependencies import SHARED_KINDS
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory
from clmin.trace.writer import trace_files


class Ingredients(msgspec.Struct, frozen=True):
    """What a trace uses, whatever its names, numbers and order."""

    calls: frozenset[str] = frozenset()  # functions, settings, and threads
    code: frozenset[str] = frozenset()  # OpenCL C's own words, SPIR-V's opcodes, and build options

    def __and__(self, other: "Ingredients") -> "Ingredients":
        return Ingredients(self.calls & other.calls, self.code & other.code)

    def __sub__(self, other: "Ingredients") -> "Ingredients":
        return Ingredients(self.calls - other.calls, self.code - other.code)

    def names(self) -> list[str]:
        return [*sorted(self.calls), *sorted(self.code)]


def ingredients_of(trace: Trace) -> Ingredients:
    calls = {name for call in trace.calls if (name := _as_ingredient(call))}
    calls |= {"a second thread" for call in trace.calls if call.thread and not call.callback}
    words = {
        token.text for source in _sources(trace) for token in flat_tokens(source) if token.kind == "word"
    }
    code = {word.removeprefix("__") for word in words - OPTIONAL_QUALIFIERS if is_builtin(word)}
    # What follows -I or -D is the application's own.
    options = (word for word in _option_words(trace) if word.startswith("-"))
    code |= {word[:2] if word.startswith(("-I", "-D")) else word for word in options}
    code |= {f"SPIR-V opcode {each.op}" for each in _instructions(trace)}
    return Ingredients(frozenset(calls), frozenset(code))


def _as_ingredient(call: Call) -> str | None:
    """Returns None for what every program does in one way or another, and for what shrinking may add."""
    function = call.function
    if function is host.SET:
        return " ".join(filter(None, ("the setting", call.text("what"), call.text("name"))))
    is_plumbing = function.role in (Role.QUERY, Role.WAIT, Role.HOST) or function.creates in SHARED_KINDS
    return None if is_plumbing else call.name


def _sources(trace: Trace) -> list[str]:
    return list(dict.fromkeys(trace.sources))


def _option_words(trace: Trace) -> Iterator[str]:
    builds = (call for call in trace.calls if call.function.role is Role.BUILD)
    return (word for call in builds for word in call.text("options").split())


def _instructions(trace: Trace) -> Iterator[Instruction]:
    return (each for program in il_programs(trace) for each in program.module.instructions)


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def _other_code(trace: Trace) -> list[bytes]:
    """Returns binaries, IL and include files."""
    blocks = [block for call in trace.calls_that(Effect.TAKES_CODE) for block in code_blocks(call)]
    files = (call["data"] for call in trace.calls_to(host.FILE))
    return [block.content() for block in (*blocks, *files) if isinstance(block, Memory)]


def computation_digest(trace: Trace) -> str:
    """Returns a hash of the kernels that are launched, their code and its options; not of their data."""
    names = {call.returned: call.text("kernel_name") for call in trace.calls_that(Effect.MAKES_KERNELS)}
    kernels = (call.object("kernel") for call in trace.calls_that(Effect.LAUNCHES))
    launched = sorted({names.get(kernel, kernel) for kernel in kernels})
    commands = sorted({call.name for call in trace.calls if call.function.role is Role.ENQUEUE})
    return _digest([launched, commands, _sources(trace), list(_option_words(trace)), _other_code(trace)])


def outline_digest(trace: Trace) -> str:
    """Returns a hash of the calls and the code, without their names and numbers."""

    def blanked(token: Token) -> str:
        is_kept = token.kind == "symbol" or (token.kind == "word" and is_builtin(token.text))
        return token.text.removeprefix("__") if is_kept else token.kind

    sources = [list(map(blanked, flat_tokens(source))) for source in _sources(trace)]
    calls = sorted(filter(None, map(_as_ingredient, trace.calls)))
    return _digest([calls, sources, list(_option_words(trace)), _other_code(trace)])


def program_digest(trace: Trace) -> str:
    """Returns a hash of all of a trace but how it ended."""
    return _digest(sorted(trace_files(replace(trace, ending=None)).items()))
