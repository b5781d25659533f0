"""Searches what is to be sent for the words of the recording, whatever the scrubber believes it did.

Text that came from the trace is the user's, so there any word counts, even `size`. Around it the files hold
clmin's text and the driver's, so there a word counts unless one of those has it anyway.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, combinations
from pathlib import Path

from msgspec.structs import astuple

from clmin.api import host
from clmin.api.constants import VALUES
from clmin.api.drivers import RECORDED_PREFIXES
from clmin.api.table import FUNCTIONS
from clmin.kernel.parse.vocabulary import is_builtin
from clmin.render.modules import LISTING_SUFFIX, MODULE_FILE
from clmin.render.result import Audit, Result
from clmin.render.wording import (
    SHORTEST_IN_DATA,
    WORD,
    TraceText,
    file_words,
    hex_data,
    printable_words,
    text_words,
    without_flags,
)
from clmin.text import printable
from clmin.trace.failure import KERNEL_CODE
from clmin.trace.model import Trace

_MOST_NAMES, _LONGEST_NAME = 100, 80
_SHORTEST_IN_TEXT = 4  # shorter words turn up there by chance
# These say nothing, and clmin's own stand-ins are among them.
_MEANINGLESS = re.compile(r".|\d+|x+|[dfhkltvM]\d{1,4}|u8|include", re.DOTALL)
_ORDINARY_WORD = re.compile(r"[A-Za-z][a-z]*")
_QUOTED_WORD = re.compile(r"""['"`](\w+)['"`]""")
_DATA_FILE = re.compile(rf"data-\w+\.bin|.*\.blobs/\w+|{MODULE_FILE.pattern}")


def audit(private: Mapping[str, None], sent: Trace, result: Result, files: Mapping[str, bytes]) -> Audit:
    """Returns which of the `private` words the files hold. They were made from `sent` and `result`."""
    found = private.keys() & _carried(sent, result).words() | stray_words(private, sent, result, files)
    names = [word for word in private if word in found][:_MOST_NAMES]
    shown = (printable(name[:_LONGEST_NAME]) + "…" * (len(name) > _LONGEST_NAME) for name in names)
    return Audit(len(private), len(found), tuple(shown))


def _carried(sent: Trace, result: Result) -> TraceText:
    carried = TraceText(sent)
    # A variable may choose the device by its name, which is sent anyway.
    devices = text_words(" ".join(about.name or "" for about in sent.descriptions.values()))
    variables = (
        f"{_unless_drivers(name)} {'' if value in devices else without_flags(value)}"
        for name, value in result.environment.items()
    )
    carried.prose.update(dict.fromkeys([*variables, result.failure.pattern or ""]))
    return carried


def stray_words(
    private: Collection[str], sent: Trace, result: Result, files: Mapping[str, bytes]
) -> set[str]:
    """Returns the `private` words that are in the files, and did not come there with the trace's text."""
    carried, finder = _carried(sent, result), WordFinder(private)
    in_text, in_data = text_words(" ".join(files)), set[str]()
    for name, content in files.items():
        if _DATA_FILE.fullmatch(name):
            in_data.update(printable_words(content))
        else:
            in_text |= file_words(content)
            in_data.update(printable_words(hex_data(content)))
    # A disassembly holds the module's strings, which were carried, and the words of SPIR-V's grammar.
    for name in filter(MODULE_FILE.fullmatch, files):
        in_text -= file_words(files.get(name + LISTING_SUFFIX, b""))
    # What was carried has been judged in its context, which tells `v.rgb` from a variable called `rgb`.
    in_text -= text_words("\n".join([*carried.code, *carried.prose, *result.environment.values()]))
    said = filter(None, (result.failure.message, result.failure.diagnostic, result.build_log))
    in_text -= said_of_itself(sent) | system_words(result) | prose_in(" ".join(said))
    in_data -= {word for module in carried.modules for word in printable_words(module.data)}
    unexplained = {word for word in in_text if len(word) >= _SHORTEST_IN_TEXT and not is_clmins(word)}
    found = {word for word in unexplained if word in private}
    found.update(word for word in finder.within(unexplained - found) if not is_clmins(word))
    return found.union(finder.within(in_data))


def _unless_drivers(variable: str) -> str:
    return "" if variable.startswith(RECORDED_PREFIXES) else variable


def is_neutral(word: str) -> bool:
    """Whether it is OpenCL's, or says nothing."""
    return bool(_MEANINGLESS.fullmatch(word)) or word in FUNCTIONS or is_builtin(word)


def private_words(recording: Trace) -> dict[str, None]:
    """Returns them in order, with those of the kernels first."""
    surroundings = " ".join([*recording.command, *chain.from_iterable(recording.environment.items())])
    words = dict.fromkeys(chain(TraceText(recording).words(), WORD.findall(without_flags(surroundings))))
    return {word: None for word in words if not is_neutral(word)}


class WordFinder:
    def __init__(self, words: Collection[str]) -> None:
        self._words, self._lengths = words, defaultdict[str, set[int]](set)
        for word in words:
            self._lengths[word[:SHORTEST_IN_DATA]].add(len(word))

    def within(self, texts: Iterable[str]) -> Iterator[str]:
        """Yields the words that are all or part of a text, as a kernel's name is of its symbol."""
        for text in texts:
            for start in range(len(text) - SHORTEST_IN_DATA + 1):
                for length in self._lengths.get(text[start : start + SHORTEST_IN_DATA], ()):
                    if (part := text[start : start + length]) in self._words:
                        yield part


def _words_of(facts: Iterable[object]) -> set[str]:
    return text_words(" ".join(fact for fact in facts if isinstance(fact, str)))


def said_of_itself(trace: Trace) -> set[str]:
    """Returns the words in which the recorded driver describes itself, and those of its settings."""
    settings = (call.text(part) for call in trace.calls_to(host.SET) for part in ("name", "value"))
    return _words_of(chain(settings, *map(astuple, trace.descriptions.values())))


def system_words(result: Result) -> set[str]:
    """Returns the words in which the system describes itself."""
    failure = result.failure
    facts: list[object] = [*result.system.values(), failure.module, failure.signal, failure.code]
    facts.append(failure.exception)
    facts += [result.control and result.control.driver, result.mismatch and result.mismatch.reference]
    facts += [f"{each.platform} {each.device} {each.version}" for each in result.other_drivers]
    frames = (frame for frame in result.backtrace if frame.module != KERNEL_CODE)
    facts += [f"{frame.module} {frame.symbol} {frame.source} {frame.build_id}" for frame in frames]
    facts += [f"{each.package} {each.version} {each.debug_package}" for each in result.libraries]
    facts += result.environment  # the names; those that are not a driver's were carried
    return _words_of(facts)


def prose_in(said: str) -> set[str]:
    """A message may quote the user's program, so only its plain words can be taken to be the driver's."""
    return set(filter(_ORDINARY_WORD.fullmatch, text_words(said))) - set(_QUOTED_WORD.findall(said))


def is_clmins(word: str) -> bool:
    own = own_words()
    return word.lower() in own or word.lower().rstrip("0123456789") in own or is_builtin(word)


@functools.cache
def own_words() -> frozenset[str]:
    """Returns, in lower case, all that clmin can write by itself. Its modules are the one complete list."""
    modules = Path(__file__).parent.parent.rglob("*.py")
    words = file_words(b"\n".join(module.read_bytes() for module in modules))
    # pyopencl takes constants apart, as in mem_flags.READ_ONLY.
    for parts in (constant.split("_") for constant in VALUES):
        words.update("_".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2))
    return frozenset(map(str.lower, words))
