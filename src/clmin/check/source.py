"""What the rules need to know about a program's text. Cached: most candidates share their sources."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from clmin.check.restrictions import Breach, Definitions
from clmin.kernel.parse.signatures import Parameter, kernel_signatures
from clmin.trace.values import Value, as_text

_SCALAR_BYTES = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_NUMERIC_TYPE = re.compile(rf"u?({'|'.join(_SCALAR_BYTES)})(\d*)")
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"', re.DOTALL)
_RESHAPING_DIRECTIVE = re.compile(r"#\s*(?:if|include|define)")
_SUBSCRIPT = r"\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]"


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
    def __init__(self, text: str) -> None:
        self.text = text
        self.code = _COMMENT_OR_STRING.sub(" ", text)
        self.is_preprocessed = bool(_RESHAPING_DIRECTIVE.search(self.code)) or "\\\n" in text
        self._signatures: dict[str, Signature | None] = {}

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[\w$]+", self.code))

    @cached_property
    def _definitions(self) -> Definitions:
        return Definitions(self.text)

    @cached_property
    def breaches(self) -> tuple[Breach, ...]:
        return tuple(self._definitions.breaches())

    def is_literal(self, options: str | None) -> bool:
        """Whether the compiler sees the text as it stands."""
        return not (self.is_preprocessed or options is None or "-D" in options or "-include" in options)

    def only_kernel(self) -> str:
        names = kernel_signatures(self.text)
        return next(iter(names)) if len(names) == 1 else ""

    def signature(self, kernel: str, options: str | None) -> Signature | None:
        if kernel not in self._signatures:
            parameters = kernel_signatures(self.text).get(kernel)
            self._signatures[kernel] = None if parameters is None else self._signature(kernel, parameters)
        found = self._signatures[kernel]
        return found._replace(sure=True) if found and self.is_literal(options) else found

    def _signature(self, kernel: str, parameters: tuple[Parameter, ...]) -> Signature:
        arguments = tuple(map(self._argument, parameters))
        exclusive = tuple(index for index, argument in enumerate(arguments) if argument.is_exclusive)
        return Signature(arguments, False, self._definitions.required_size(kernel), exclusive)

    def _argument(self, parameter: Parameter) -> Argument:
        name = parameter.name
        if parameter.space == "local":
            return Argument(name, "local", _value_size(parameter.type), False, False)
        if parameter.space != "private":
            reads = parameter.read_only or not self._is_only_stored_to(name)
            argument = Argument(name, "mem", None, reads, not parameter.read_only)
            if parameter.is_pointer:
                is_restrict = re.search(rf"restrict_*\s+(?:const\s+)?{re.escape(name)}\b", self.code)
                return argument._replace(is_exclusive=bool(is_restrict))
            return self._opaque_argument(argument, parameter)
        takes = {"sampler_t": "sampler", "queue_t": "queue"}.get(parameter.type, "value")
        return Argument(name, takes, _value_size(parameter.type), False, False)

    def _opaque_argument(self, argument: Argument, parameter: Parameter) -> Argument:
        if parameter.type == "pipe":
            return argument._replace(opaque="pipe")
        may_do_both = not self.words.isdisjoint(("read_write", "__read_write"))
        access = "read_only" if parameter.read_only else "" if may_do_both else "write_only"
        calls = re.findall(rf"(?:read|write)_image(f|h|i|ui)\s*\(\s*{re.escape(parameter.name)}\b", self.code)
        return argument._replace(
            opaque=parameter.type, access=access, texels=frozenset(calls), is_exclusive=True
        )

    def _is_only_stored_to(self, name: str) -> bool:
        """Whether every mention declares the pointer or assigns through it, as for a plain output."""
        code = self.code
        if "##" in code or "include" in code:
            return False
        for mention in re.finditer(rf"{re.escape(name)}\b(?:\s*({_SUBSCRIPT})?\s*(=(?!=)|[,)]))?", code):
            before = code[max(0, mention.start() - 40) : mention.start()]
            if re.search(r"\w\Z", before):
                continue
            subscript, follower = mention.groups()
            if follower == "=" and subscript:
                harmless = name not in re.findall(r"\w+", subscript)
            elif follower == "=":
                harmless = bool(re.search(r"[;{})]\s*\*\s*\Z", before))
            else:
                declared = re.search(r"(\w\s*\*\s*(\w+\s+)?|write_only\s+\w+\s+)\Z", before)
                is_output = re.search(r"write_image\w+\s*\(\s*\Z", before)
                harmless = bool(follower and not subscript and (declared or is_output))
            if not harmless:
                return False
        return True


def _value_size(type_name: str) -> int | None:
    match = _NUMERIC_TYPE.fullmatch(type_name)
    if not match:
        return None
    lanes = int(match[2] or 1)
    return _SCALAR_BYTES[match[1]] * (4 if lanes == 3 else lanes)


@lru_cache(maxsize=256)
def source_of(strings: Value) -> Source | None:
    if not isinstance(strings, tuple) or not all(isinstance(item, bytes) for item in strings):
        return None
    return Source("".join(map(as_text, strings)))


@lru_cache(maxsize=64)
def linked(sources: tuple[Source, ...]) -> Source:
    return Source("\n".join(source.text for source in sources))
