"""Which text and data of a trace may be sent. It is an allow-list: all else is the user's own.

It judges the trace by what it holds, and not by what the scrubber believes it did.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from clmin.api import host
from clmin.api.model import Effect, Kind
from clmin.check.il import code_blocks, module_of
from clmin.kernel.parse.tokens import strip_comments
from clmin.kernel.scrub.names import drivers_words
from clmin.output.audit import is_neutral
from clmin.render.wording import WORD, TraceText, code_words, module_words, without_flags
from clmin.trace.made_up import FEW_BYTES, OwnData, own_data
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, as_text, memories

_MOST_BYTES = 4 * FEW_BYTES  # of all blocks together
_DRIVERS_NAMES = ("function", "func_name", "kernel_names")  # parameters: of extensions, and built-in kernels


@dataclass(frozen=True)
class Scrubbing:
    """What the search has done for privacy."""

    has_run: bool = False
    needed_data: Collection[OwnData] = ()  # the failure goes with zeros or made-up data in its place
    keeps_names: bool = False


def strings_of(call: Call) -> list[bytes]:
    """Returns the text that the application chose. The reader allows only known settings and types."""
    if call.function in (host.SET, *host.EXPECTATIONS):
        return []
    values = (call[each.name] for each in call.function.params if each.kind in (Kind.STRING, Kind.STRINGS))
    items = (item for value in values for item in (value if isinstance(value, tuple) else (value,)))
    return [item for item in items if isinstance(item, bytes)]


def blocks_of(calls: Iterable[Call]) -> Iterator[Memory]:
    return (block for call in calls for value in call.args for block in memories(value) if block.pieces)


def _wholes(call: Call) -> list[tuple[bytes, ...]]:
    """A source is judged as a whole, since one of its strings may hold nothing but its numbers."""
    strings = strings_of(call)
    return [tuple(strings)] if call.does(Effect.TAKES_SOURCE) else [(string,) for string in strings]


def _kept_words(trace: Trace) -> Iterator[str]:
    text = TraceText(trace)
    for each in (*text.code, *text.prose):
        yield from code_words(strip_comments(each))
    for module in text.modules:
        yield from module_words(module)


def _needed_words(trace: Trace, headers: list[str]) -> Iterator[str]:
    """Yields those that the scrubber had to leave, and that can mean something only to the driver."""
    options = dict.fromkeys(call.text("options") for call in trace.calls_that(Effect.COMPILES))
    yield from drivers_words([*trace.sources, *headers], " ".join(options))
    yield from WORD.findall(" ".join(call.text(name) for call in trace.calls for name in _DRIVERS_NAMES))
    modules = TraceText(trace).modules
    exported = {name for module in modules for name in module.linked_names(False).values()}
    yield from {name for module in modules for name in module.linked_names(True).values()} - exported


class Clearance:
    """`chosen` has the words that the user has asked to send."""

    def __init__(self, trace: Trace, scrubbing: Scrubbing, chosen: Iterable[str] = ()) -> None:
        files = trace.calls_to(host.FILE)
        headers = [as_text(block.content()) for block in blocks_of(files)]
        self.words = set(chosen)  # the user's or the driver's, which may be sent
        if scrubbing.has_run:
            self.words.update(_kept_words(trace) if scrubbing.keeps_names else _needed_words(trace, headers))

        wholes = dict.fromkeys(whole for call in trace.calls for whole in _wholes(call))
        private = (parts for parts in wholes if not self._is_clear(as_text(b"".join(parts))))
        self._private_texts = {text for parts in private for text in (*parts, b"".join(parts)) if text}
        paths = (path for call in files for path in strings_of(call))
        self.has_includes = not (all(map(self._is_clear, headers)) and self._private_texts.isdisjoint(paths))
        self.has_text = self.has_includes or bool(self._private_texts)

        modules = ((call, module_of(call)) for call in trace.calls_that(Effect.TAKES_CODE))
        clear = (call for call, module in modules if module and self._are_clear(module_words(module, True)))
        self._modules = {block for call in clear for block in code_blocks(call)}
        given = [call for call in trace.calls if call.function not in (host.FILE, host.EXPECT)]
        found = (own for own in map(own_data, blocks_of(given)) if own.is_few and not own.is_text)
        few = {own for own in found if own.is_plain or own in scrubbing.needed_data}
        # Many small blocks could add up to much, so they pass together or not at all.
        self._data = {OwnData(), *(few if sum(len(own.nonzero) for own in few) <= _MOST_BYTES else ())}
        self.has_data = any(map(self.is_private_data, blocks_of(given)))

        # A witness computed these from the rest. If that is sent, they give nothing away.
        answers = map(own_data, blocks_of(trace.calls_to(host.EXPECT))) if scrubbing.has_run else ()
        self._data.update(own for own in answers if self.is_whole or (own.is_few and not own.is_text))

    @property
    def is_whole(self) -> bool:
        """Whether all that a replay is given may be sent."""
        return not (self.has_text or self.has_data)

    def _are_clear(self, words: Iterable[str]) -> bool:
        return all(word in self.words or is_neutral(word) for word in words)

    def _is_clear(self, text: str) -> bool:
        return self._are_clear(code_words(without_flags(text)))

    def is_private_text(self, text: bytes) -> bool:
        return text in self._private_texts or not self._is_clear(as_text(text))

    def is_private_data(self, memory: Memory) -> bool:
        return memory not in self._modules and own_data(memory) not in self._data
