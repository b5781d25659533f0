"""The words in a trace and in a file, for the audit. It uses none of the edits that it checks."""

import re
from collections.abc import Iterator

from clmin.api import host
from clmin.api.model import Effect, Kind
from clmin.api.table import FUNCTIONS
from clmin.check.il import module_of
from clmin.kernel.parse.vocabulary import COMPONENT, CONVERSION, DIRECTIVES, PRAGMA_WORDS, STANDARD_OPTION
from clmin.kernel.spirv.module import Module
from clmin.kernel.spirv.names import is_standard, texts_in
from clmin.trace import readable
from clmin.trace.made_up import packed
from clmin.trace.model import Trace, source_text
from clmin.trace.values import Memory, Value, as_bytes, as_text

WORD = re.compile(r"[\w$\udc80-\udcff]+")
_LITERAL = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?""", re.DOTALL)
_FORMATTING = re.compile(rf"{CONVERSION.pattern}|\\[nt]")
# What is the language's own where it stands, though the same word could be a name elsewhere.
_GRAMMAR = re.compile(
    rf"""(?:\.|->)\s*+(?:{COMPONENT.pattern})(?![\w$])|\#[ \t]*+(?:{"|".join(sorted(DIRECTIVES))})\b
    |(?<![\w$.])(?:0[xX][\da-fA-F.]++(?:[pP][+-]?\d+)?|0[bB][01]+|\.?\d[\d.]*+(?:[eE][+-]?\d+)?)
        [uUlLfFhH]*+(?![\w$])""",
    re.VERBOSE,
)
_PRAGMA = re.compile(r"""\#[ \t]*+pragma\b.*|"(?:unroll|nounroll|OPENCL|clang|STDC)\b[^"\n]*"?""")
_OPTION_FLAG = re.compile(
    rf"(?<!\S)(?:(?:{STANDARD_OPTION.pattern}|-include|-isystem|-iquote)(?!\S)|-[DUI])", re.VERBOSE
)
_PRINTABLE = re.compile(rb"[A-Za-z_][\w$]{3,}")  # as long as strings(1) wants
_LINE_BREAK_IN_STRING = re.compile(rb'"\n[ \t]*b?"')
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|x([0-9a-f]{2})|u([0-9a-f]{4})|(.))")
_HEX = re.compile(rb'"((?:[0-9a-f]{2}){4,}+)"')
_SPACED = bytes(byte if byte >= 0x80 or WORD.match(chr(byte)) else 0x20 for byte in range(256))
_CHUNK = 1 << 20
SHORTEST_IN_DATA = 6  # shorter words turn up there by chance
_MOST_OF_A_BLOCK, _MOST_DATA = 256 << 10, 2 << 20  # bytes that are read for words; a recording has gigabytes


def code_words(code: str) -> Iterator[str]:
    """Yields the identifiers and the words of comments and strings, then each literal that has none."""
    literals = []

    def opened(literal: re.Match[str]) -> str:
        literals.append(literal[0])
        return _FORMATTING.sub(" ", literal[0]) if literal[0][0] == '"' else literal[0]

    def without_pragma_words(pragma: re.Match[str]) -> str:
        return WORD.sub(lambda word: "" if word[0] in PRAGMA_WORDS else word[0], pragma[0])

    code = _PRAGMA.sub(without_pragma_words, re.sub(r"\\\r?\n", "", code))
    yield from WORD.findall(_GRAMMAR.sub(" ", _LITERAL.sub(opened, code)))
    for literal in literals:
        is_character = len(literal) > 2 and literal[0] == literal[-1] == "'"
        text = _FORMATTING.sub("", literal)
        if is_character or (re.search(r"\d\d", text) and not re.search(r"[^\W\d]", text)):
            yield literal


def without_flags(options: str) -> str:
    """Returns the text less the compiler's own flags, so that `-DSIZE` holds the word SIZE."""
    return _OPTION_FLAG.sub(" ", options)


def _contents(value: Value) -> Iterator[bytes]:
    if isinstance(value, tuple):
        for item in value:
            yield from _contents(item)
    elif isinstance(value, Memory):
        yield from (bytes(piece) for _, piece in value.pieces)
    elif isinstance(value, bytes):
        yield value


def printable_words(data: bytes) -> list[str]:
    return [word.decode() for word in dict.fromkeys(_PRINTABLE.findall(data))]


def module_words(module: Module, only_sure: bool = False) -> Iterator[str]:
    """Yields the words of its strings. Its bytes are searched too, for those of unknown instructions."""
    yield from WORD.findall(" ".join(texts_in(module)))
    rest = module.with_instructions(each for each in module.instructions if not is_standard(each.text))
    yield from (word for word in printable_words(rest.data) if len(word) >= SHORTEST_IN_DATA * only_sure)


class TraceText:
    """All that a trace holds as text, each piece once."""

    def __init__(self, trace: Trace) -> None:
        self.code: dict[str, None] = {}
        self.prose: dict[str, None] = {}
        self.binaries: dict[bytes, None] = {}
        self.modules: dict[Module, None] = {}
        self.data: dict[Memory, None] = {}
        functions = {call.function for call in trace.calls} - {host.SET, host.EXPECT}
        strings = {
            function: [param.name for param in function.params if param.kind in (Kind.STRING, Kind.STRINGS)]
            for function in functions
        }
        for call in trace.calls:
            if call.does(Effect.TAKES_SOURCE):
                self.code[source_text(call)] = None
                continue
            if module := module_of(call):
                self.modules[module] = None
            elif call.does(Effect.TAKES_CODE):
                self.binaries.update(dict.fromkeys(_contents(call.args)))
            elif call.function is host.FILE:
                self.code[as_text(b"".join(_contents(call["data"])))] = None
            elif call.function is not host.EXPECT and Memory in map(type, call.args):
                self.data.update(
                    (each, None) for each in call.args if isinstance(each, Memory) and each.pieces
                )
            for name in strings.get(call.function, ()):
                for text in map(as_text, _contents(call[name])):
                    if name == "options":
                        self.code[without_flags(text)] = None
                    elif text not in FUNCTIONS:
                        self.prose[text] = None

    def words(self) -> Iterator[str]:
        for code in self.code:
            yield from code_words(code)
        for text in self.prose:
            yield from WORD.findall(text)
        for module in self.modules:
            yield from module_words(module)
        for binary in self.binaries:
            yield from printable_words(binary)
        left = _MOST_DATA
        for block in reversed(self.data):
            head = packed(block, min(left, _MOST_OF_A_BLOCK))
            yield from (
                word for _, text in readable.texts_in(head) for word in WORD.findall(text) if word[2:]
            )
            if (left := left - len(head)) <= 0:
                break


def _unescaped(escape: re.Match[bytes]) -> bytes:
    octal, byte, code_point, plain = escape.groups()
    if code_point:
        return chr(int(code_point, 16)).encode(errors="replace")
    if plain:
        return b" " if plain in b"ntr" else plain
    return bytes([int(octal, 8) if octal else int(byte, 16)])


def hex_data(content: bytes) -> bytes:
    """Returns what the file holds as strings of hex digits."""
    return bytes.fromhex(b"00".join(_HEX.findall(content)).decode())


def file_words(content: bytes) -> set[str]:
    """Returns the words of a text file, read through the escapes of C, Python, JSON and Markdown."""
    content = _HEX.sub(b" ", _LINE_BREAK_IN_STRING.sub(b"", content))
    spaced = _ESCAPE.sub(_unescaped, content).translate(_SPACED)
    words: set[bytes] = set()
    start = 0
    while start < len(spaced):  # a list of all the words at once could fill the memory
        end = spaced.find(b" ", start + _CHUNK) + 1 or len(spaced)
        words.update(spaced[start:end].split())
        start = end
    return set(WORD.findall(as_text(b" ".join(words))))


def text_words(text: str) -> set[str]:
    return file_words(as_bytes(text))
