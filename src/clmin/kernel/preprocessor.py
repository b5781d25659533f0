"""A preprocessor that reads only the files it is given, and knows that the driver has macros of its own."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clmin.kernel.conditions import evaluate
from clmin.kernel.macros import Expander, Macro, Piece, PreprocessorError, pieces, read_definition, spell
from clmin.kernel.options import macro_definition, option_value, split_options
from clmin.kernel.tokens import strip_comments, tokenise
from clmin.kernel.vocabulary import has_driver_prefix, is_builtin

_DEEPEST_INCLUDE = 64
_MOST_INCLUDES = 20_000
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "else", "endif")

Line = tuple[bool, list[Piece]]
"""Whether it is a directive, and its tokens. All the code between two directives is one line."""


class Sources:
    """A program's text and include files, each tokenised once however often it is preprocessed."""

    def __init__(self, text: str, files: Mapping[str, bytes]) -> None:
        self.main = _lines(text)
        self._files = {posixpath.normpath(path): content for path, content in files.items()}
        self._read: dict[str, list[Line]] = {}

    def find(self, name: str, directories: Sequence[str]) -> str | None:
        paths = (posixpath.normpath(posixpath.join(directory, name)) for directory in directories)
        return next((path for path in paths if path in self._files), None)

    def lines(self, path: str) -> list[Line]:
        if path not in self._read:
            self._read[path] = _lines(self._files[path].decode(errors="surrogateescape"))
        return self._read[path]


def _lines(text: str) -> list[Line]:
    lines: list[Line] = []
    end = 0
    for token in tokenise(strip_comments(text)):
        if token.kind == "directive":
            lines.append((True, pieces(token.text)))
        else:
            if not lines or lines[-1][0]:
                lines.append((False, []))
            lines[-1][1].append(Piece(token.kind, token.text, token.start > end))
        end = token.end
    return lines


@dataclass
class _Conditional:
    is_active: bool
    is_decided: bool
    """Whether the remaining branches are known to be skipped."""
    is_kept: bool = False
    """Whether it depends on the driver, and so stays in the output."""


class Preprocessor:
    """With `driver`, a guess at the driver's macros, everything is resolved and expanded.

    Without it the output means the same on any driver: includes are inlined and the conditionals that are
    certain are resolved, but macros and the other conditionals stay.
    """

    def __init__(self, sources: Sources, options: str, driver: Mapping[str, int] | None) -> None:
        self.consulted: dict[str, None] = {}
        """The names in conditions that may be the driver's, in order."""
        self.has_error = False
        self.has_includes = False
        self._sources = sources
        self._driver = driver
        self._macros: dict[str, Macro] = {}
        self._expander = Expander(self._macros)
        self._uncertain: set[str] = set()
        self._undefined: set[str] = set()
        self._directories: list[str] = []
        self._conditionals: list[_Conditional] = []
        self._including: list[str] = []
        self._includes = 0
        self._only_once: set[str] = set()
        self._output: list[str] = []
        self._code: list[Piece] = []
        self._options = split_options(options)

    def run(self) -> str:
        try:
            self._read_options()
            self._process(self._sources.main)
            self._flush()
        except RecursionError:
            raise PreprocessorError("macros or conditions nest too deeply") from None
        if self._conditionals:
            raise PreprocessorError("an #if does not end")
        return "\n".join(self._output) + "\n"

    def _read_options(self) -> None:
        for option in self._options:
            if definition := macro_definition(option):
                name, macro = read_definition(pieces(" ".join(definition)))
                self._macros[name] = macro
            elif undefined := option_value(option, "-U"):
                self._macros.pop(undefined, None)
            elif directory := option_value(option, "-I"):
                self._directories.append(directory)

    def _process(self, lines: list[Line]) -> None:
        for is_directive, line in lines:
            name = line[1].text if is_directive and len(line) > 1 else ""
            if name in _CONDITIONALS:
                self._branch(name, line)
            elif self._conditionals and not self._conditionals[-1].is_active:
                continue
            elif is_directive:
                self._directive(name, line)
            else:
                self._code += line

    def _flush(self) -> None:
        code = self._code if self._driver is None else self._expander.expand(self._code)
        self._output.append(" ".join(piece.text for piece in code))
        self._code = []

    def _keep(self, directive: str) -> None:
        self._flush()
        self._output.append(directive)

    def _directive(self, name: str, line: list[Piece]) -> None:
        self._flush()
        operands = line[2:]
        words = [piece.text for piece in operands]
        if name in ("define", "undef"):
            self._define(name, operands)
            if self._driver is None:
                self._keep(spell(line))
        elif name == "include":
            self._include(line)
        elif name == "pragma" and words == ["once"]:
            self._only_once.update(self._including[-1:])
        elif name == "pragma" and self._driver is not None and words[:1] != ["OPENCL"]:
            self._keep("#pragma " + spell(self._expander.expand(operands)))
        elif name not in ("", "line", "warning") and not name.isdigit():
            self.has_error |= name == "error"
            self._keep(spell(line))

    def _define(self, directive: str, operands: list[Piece]) -> None:
        name, macro = read_definition(operands)
        if directive == "define":
            self._macros[name] = macro
        else:
            self._macros.pop(name, None)
            self._undefined.add(name)
        if any(conditional.is_kept for conditional in self._conditionals):
            self._uncertain.add(name)
            self._macros.pop(name, None)
        else:
            self._uncertain.discard(name)

    def _include(self, line: list[Piece]) -> None:
        operands = line[2:]
        is_literal = bool(operands) and operands[0].text[0] in '"<'
        quoted = spell(operands if is_literal else self._expander.expand(operands))
        beside = [posixpath.dirname(path) for path in self._including[-1:]] or ["."]
        path = self._sources.find(quoted[1:-1], [*beside, *self._directories, "."])
        if path is None or quoted[0] not in '"<':
            self.has_includes = True
            self._keep(spell(line) if self._driver is None else f"#include {quoted}")
        elif path not in self._only_once and not (self._driver is None and path in self._including):
            self._includes += 1
            if len(self._including) > _DEEPEST_INCLUDE or self._includes > _MOST_INCLUDES:
                raise PreprocessorError("includes do not end")
            self._including.append(path)
            self._process(self._sources.lines(path))
            self._including.pop()

    def _branch(self, name: str, line: list[Piece]) -> None:
        if name.startswith("if"):
            is_skipped = bool(self._conditionals) and not self._conditionals[-1].is_active
            self._conditionals.append(_Conditional(False, is_decided=is_skipped))
        elif not self._conditionals:
            raise PreprocessorError(f"#{name} without #if")
        conditional = self._conditionals[-1]
        if conditional.is_kept:
            self._keep(spell(line))
        elif conditional.is_decided or name == "endif":
            conditional.is_active = False
        elif (holds := name == "else" or self._holds(name, line[2:])) is None:
            conditional.is_active = conditional.is_kept = True
            self._keep(f"#{name.removeprefix('el')} {spell(line[2:])}")
        else:
            conditional.is_active = conditional.is_decided = holds
        if name == "endif":
            self._conditionals.pop()

    def _holds(self, name: str, operands: list[Piece]) -> bool | None:
        """None when only the driver knows."""
        if name != "if" and name != "elif":
            operands = [*pieces("defined" if name == "ifdef" else "!defined"), *operands[:1]]
        values: list[str | None] = []
        pending = self._expander.expand(_with_defined_hidden(operands))[::-1]
        while pending:
            piece = pending.pop()
            if piece.text == "defined":
                taken = [pending.pop() for _ in range(min(len(pending), 3 if _opens(pending) else 1))]
                values.append(self._is_defined(taken[len(taken) // 2].text if taken else ""))
            elif piece.kind == "word":
                values.append(self._value(piece.text))
                if _opens(pending):  # the likes of __has_extension(x)
                    while pending and pending.pop().text != ")":
                        pass
            else:
                values.append(piece.text)
        return None if None in values else bool(evaluate([value for value in values if value]))

    def _is_defined(self, name: str) -> str | None:
        value = "1" if name in self._macros else self._value(name)
        return value and str(int(value != "0"))

    def _value(self, name: str) -> str | None:
        if name in ("true", "false"):
            return str(int(name == "true"))
        may_be_drivers = name not in self._undefined and (has_driver_prefix(name) or is_builtin(name))
        if may_be_drivers:
            self.consulted[name] = None
        if self._driver is None:
            return None if may_be_drivers or name in self._uncertain else "0"
        return str(self._driver.get(name, 0) if may_be_drivers else 0)


def _opens(pending: list[Piece]) -> bool:
    return bool(pending) and pending[-1].text == "("


def _with_defined_hidden(operands: list[Piece]) -> list[Piece]:
    """Keeps the operand of `defined` from being expanded."""
    texts = ["", "", *(piece.text for piece in operands)]
    return [
        piece._replace(hidden=frozenset([piece.text]))
        if texts[position + 1] == "defined" or texts[position : position + 2] == ["defined", "("]
        else piece
        for position, piece in enumerate(operands)
    ]
