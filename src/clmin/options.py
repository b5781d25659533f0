"""How an option is described: once, on the field that it sets. The command line and the Python API read that.

A class of options is a frozen dataclass. Its fields are `Annotated` with `Option`s, or are such classes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, dataclass, fields
from typing import Any, NamedTuple, Self, TypeGuard

from clmin.errors import BadInput

SECONDS = (0.01, 1_000_000)  # the range of a time limit


class Option(NamedTuple):
    panel: str | None  # its heading in --help
    usage: str  # its flags, the long one first, then what its value is called: "--jobs -j N"
    help: str
    takes: Any = bool  # the type of its value on the command line; with bool it is a switch
    convert: Callable[[Any], object] = lambda value: value  # to the field's value
    within: tuple[float, float | None] | None = None
    envvar: str | None = None

    @property
    def flags(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    @property
    def metavar(self) -> str | None:
        return next((word for word in self.usage.split() if word.isupper()), None)

    @property
    def keyword(self) -> str:
        return self.flags[0].removeprefix("--").replace("-", "_")

    def check(self, value: object) -> None:
        if value is None or self.within is None:
            return
        least, most = self.within
        if not (isinstance(value, int | self.takes) and least <= value <= (most or value)):
            bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
            whole = "whole " * (self.takes is int)
            raise BadInput(f"{self.keyword} must be a {whole}number {bounds}, not {value!r}")


SYNC = Option(None, "--sync", "Write to disk before each step, for crashes that take the machine down.")


def _options_on(field: Field[Any]) -> tuple[Option, ...]:
    return getattr(field.type, "__metadata__", ())


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for field in fields(self):
            for option in _options_on(field):
                option.check(getattr(self, field.name))

    @classmethod
    def table(cls) -> Iterator[tuple[Option, object]]:
        """Yields each option with its field's default, those of the classes within too."""
        for field in fields(cls):
            if is_group(field.type):
                yield from field.type.table()
            yield from ((option, field.default) for option in _options_on(field))

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Takes the options by keyword. None and False stand for one that was not given."""
        values: dict[str, Any] = {}
        for field in fields(cls):
            if is_group(field.type):
                values[field.name] = field.type.of(given)
            for option in _options_on(field):
                if (value := given.get(option.keyword)) is not None and value is not False:
                    values[field.name] = option.convert(value)
        return cls(**values)


def is_group(kind: object) -> TypeGuard[type[Options]]:
    return isinstance(kind, type) and issubclass(kind, Options)
