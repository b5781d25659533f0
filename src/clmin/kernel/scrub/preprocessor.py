"""pcpp, made to read only the files it is given, and to know that the driver has macros of its own."""

import io
import posixpath
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import pcpp

from clmin.kernel.parse.options import macro_definition, option_value, split_options
from clmin.kernel.parse.tokens import strip_comments
from clmin.kernel.parse.vocabulary import has_driver_prefix, is_builtin

_DEEPEST_INCLUDE = 64
_MOST_STEPS = 200_000  # includes and expansions, either of which a few lines can make endless


class Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    """With `driver`, a guess at the driver's macros, everything is resolved and expanded.

    Without it the output means the same on any driver: includes are inlined and the conditionals that are
    certain are resolved, but macros and the other conditionals stay.
    """

    def __init__(self, files: Mapping[str, bytes], options: str, driver: Mapping[str, int] | None) -> None:
        super().__init__()
        self.consulted: dict[str, None] = {}  # the names in conditions that may be the driver's, in order
        self.has_error = self.has_includes = False
        self._files = {posixpath.normpath("/" + path): content for path, content in files.items()}
        self._options, self._driver, self._steps = split_options(options), driver, 0
        self._uncertain: set[str] = set()  # defined in a conditional that stays
        self._is_in_condition = False
        self.macros.clear()
        self.expand_linemacro = self.expand_filemacro = False

    def run(self, text: str) -> str | None:
        """Returns None for text that is malformed or beyond pcpp: only the driver can say what it means."""
        try:
            for option in self._options:
                if definition := macro_definition(option):
                    self.define(" ".join(definition))
                elif undefined := option_value(option, "-U"):
                    self.macros.pop(undefined, None)
                elif directory := option_value(option, "-I"):
                    self.path.append(posixpath.join("/", directory))
            self.path.append("/")
            return "".join(token.value for token in self.parsegen(strip_comments(text) + "\n"))
        except Exception:  # pcpp meets malformed directives with whatever error they happen to cause
            return None

    def on_error(self, file: str, line: int, message: str) -> NoReturn:
        raise ValueError(message)

    def _take_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS or self.include_depth > _DEEPEST_INCLUDE:
            raise ValueError("the text does not end")

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        self._take_step()
        if path not in self._files:
            raise FileNotFoundError(path)
        return io.StringIO(strip_comments(self._files[path].decode(errors="surrogateescape")) + "\n")

    def on_include_not_found(self, *details: object) -> NoReturn:
        self.has_includes = True
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndPassThrough)

    def evalexpr(self, tokens: list[Any]) -> Any:
        self._is_in_condition = True
        try:
            return super().evalexpr(tokens)
        finally:
            self._is_in_condition = False

    def expand_macros(self, tokens: list[Any], expanding_from: Any = ()) -> Any:
        if self._driver is None and not self._is_in_condition:
            return tokens
        self._take_step()
        return super().expand_macros(tokens, list(expanding_from))

    def on_directive_handle(
        self, directive: Any, operands: list[Any], is_kept: bool, _: object
    ) -> bool | None:
        """Returns None to keep the directive in the output."""
        if self._driver is None and directive.value in ("define", "undef") and is_kept:
            self._uncertain.add(operands[0].value)
            self.macros.pop(operands[0].value, None)
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndPassThrough)
        return None if self._driver is None else True

    def on_directive_unknown(self, directive: Any, operands: list[Any], *_: object) -> bool | None:
        self.has_error |= directive.value == "error"
        if directive.value == "pragma" and operands[0].value != "OPENCL":
            directive.value += " " + "".join(token.value for token in self.expand_macros(operands[:]))
            for token in operands:
                token.value = ""
        return True if directive.value in ("line", "warning") or directive.value.isdigit() else None

    def on_unknown_macro_in_expr(self, name: str) -> int | None:
        """Returns None when only the driver knows."""
        if name in ("true", "false"):
            return int(name == "true")
        if has_driver_prefix(name) or is_builtin(name):
            self.consulted[name] = None
            return None if self._driver is None else self._driver.get(name, 0)
        return None if name in self._uncertain else 0

    def on_unknown_macro_in_defined_expr(self, token: Any) -> bool | None:
        value = self.on_unknown_macro_in_expr(token.value)
        return None if value is None else bool(value)

    def on_unknown_macro_function_in_expr(self, name: str) -> Callable[[object], int] | None:
        """The likes of __has_extension(x)."""
        value = self.on_unknown_macro_in_expr(name)
        return None if value is None else lambda argument: value
