"""What the rules need to know about a program's text. Cached: most candidates share their sources."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from clmin.check.restrictions import Breach, breaches
from clmin.kernel.parse.signatures import Parameter, kernel_signatures, required_size
from clmin.kernel.parse.source import ParsedSource, parse
from clmin.kernel.parse.vocabulary import numeric_type
from clmin.trace.values import Value, as_text

_SCALAR_BYTES = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_IMAGE_CALLS = ("read_image", "write_image")
_RESHAPING = ("if", "include", "define")


class Argument(NamedTuple):
    name: str
    takes: str  # "mem", "sampler", "queue", "local" or "value"
    size: int | None  # of a value, or of an element of local memory
    reads: bool
    writes: bool
    opaque: str = ""  # "pipe", or an image's type
    access: str = ""  # an image's qualifier, when it is certain
    texels: frozenset[str] = frozenset()  # the suffixes of the read_image and write_image calls on it
    is_exclusive: bool = False  # an image or a restrict pointer: no other argument may share its bytes


class Signature(NamedTuple):
    arguments: tuple[Argument, ...]
    sure: bool  # False when the preprocessor could have made something else of the text
    required_size: tuple[int, ...] | None
    exclusive: tuple[int, ...]  # the positions of such arguments


class Source:
    """It keeps the answers and not the tokens, which take many times the memory."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._signatures: dict[str, Signature | None] = {}

    @cached_property
    def words(self) -> frozenset[str]:
        return parse(self.text).words

    @cached_property
    def includes(self) -> list[str]:
        return [path.text for path in parse(self.text).includes]

    @cached_property
    def breaches(self) -> tuple[Breach, ...]:
        return tuple(breaches(parse(self.text)))

    @cached_property
    def has_sampler_without_filter(self) -> bool:
        """A word that is not a CLK_ constant may be a macro that names one."""
        source = parse(self.text)
        values = map(source.texts, source.sampler_values)
        return any(
            all(w.startswith("CLK_") and not w.startswith("CLK_FILTER_") for w in words if w.isidentifier())
            for words in values
        )

    @cached_property
    def _is_preprocessed(self) -> bool:
        directives = parse(self.text).directives.values()
        return "\\\n" in self.text or any(each.name.startswith(_RESHAPING) for each in directives)

    def is_literal(self, options: str | None) -> bool:
        """Whether the compiler sees the text as it stands."""
        return not (self._is_preprocessed or options is None or "-D" in options or "-include" in options)

    def only_kernel(self) -> str:
        names = kernel_signatures(self.text)
        return next(iter(names)) if len(names) == 1 else ""

    def signature(self, kernel: str, options: str | None) -> Signature | None:
        if kernel not in self._signatures:
            self._signatures[kernel] = _signature(self.text, kernel)
        found = self._signatures[kernel]
        return found._replace(sure=True) if found and self.is_literal(options) else found


def _signature(text: str, kernel: str) -> Signature | None:
    if (parameters := kernel_signatures(text).get(kernel)) is None:
        return None
    arguments = tuple(_argument(parse(text), kernel, parameter) for parameter in parameters)
    exclusive = tuple(index for index, argument in enumerate(arguments) if argument.is_exclusive)
    return Signature(arguments, False, required_size(parse(text), kernel), exclusive)


def _argument(source: ParsedSource, kernel: str, parameter: Parameter) -> Argument:
    name = parameter.name
    if parameter.space in ("local", "private"):
        takes = {"sampler_t": "sampler", "queue_t": "queue"}.get(parameter.type, "value")
        size = _value_size(parameter.type)
        return Argument(name, "local" if parameter.space == "local" else takes, size, False, False)
    reads = parameter.read_only or not _is_only_stored_to(source, kernel, name)
    argument = Argument(name, "mem", None, reads, not parameter.read_only, is_exclusive=parameter.is_restrict)
    if parameter.is_pointer or parameter.type == "pipe":
        return argument._replace(opaque="" if parameter.is_pointer else "pipe")
    access = "read_only" if parameter.read_only else "write_only" if parameter.write_only else ""
    calls = (_called_on(source, index) for index in source.mentions[name])
    texels = frozenset(call.partition("_image")[2] for call in calls if call.startswith(_IMAGE_CALLS))
    return argument._replace(opaque=parameter.type, access=access, texels=texels, is_exclusive=True)


def _called_on(source: ParsedSource, index: int) -> str:
    """Returns the function whose first argument starts there."""
    return source.text_at(index - 2) if source.text_at(index - 1) == "(" else ""


def _is_only_stored_to(source: ParsedSource, kernel: str, name: str) -> bool:
    """Whether the kernel only assigns through the pointer, or writes to the image, as for a plain output."""

    def is_store(index: int) -> bool:
        if source.text_at(index + 1) == "[":
            return source.text_at(source.partners.get(index + 1, index) + 1) == "="
        if source.text_at(index - 1) == "*" and source.text_at(index + 1) == "=":
            return source.text_at(index - 2) in (";", "{", "}", ")")
        return _called_on(source, index).startswith("write_image")

    if "include" in source.words or any(name in body or "##" in body for body in source.macros.values()):
        return False
    bodies = (function.body for function in source.definitions[kernel])
    return all(is_store(index) for body in bodies for index in body if source.tokens[index].text == name)


def _value_size(type_name: str) -> int | None:
    if not (numeric := numeric_type(type_name)):
        return None
    element, lanes = numeric
    return _SCALAR_BYTES[element.removeprefix("u")] * (4 if lanes == 3 else lanes)


@lru_cache(maxsize=256)
def source_of(strings: Value) -> Source | None:
    if not isinstance(strings, tuple) or not all(isinstance(item, bytes) for item in strings):
        return None
    return Source("".join(map(as_text, strings)))


@lru_cache(maxsize=64)
def linked(sources: tuple[Source, ...]) -> Source:
    return Source("\n".join(source.text for source in sources))
