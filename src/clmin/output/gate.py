"""The one way into DIR. What is not shown to be free of the user's own code, data and words is withheld."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import msgspec
from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.api.model import Effect
from clmin.failure.messages import explicit_message
from clmin.failure.mismatch import Mismatch
from clmin.output.audit import stray_words, system_words
from clmin.output.clearance import Clearance, Scrubbing, blocks_of, strings_of
from clmin.output.redaction import HIDDEN, SHORTEST_WORD, Redactor
from clmin.render.result import Result
from clmin.render.withholding import INCLUDES, Withholding
from clmin.render.wording import WORD, TraceText, code_words
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, Value, as_bytes, as_text

_MACRO_OR_PATH = re.compile(r"(?<!\S)(?:(?P<flag>-[DUI]\s*)(?P<name>\S+)|\S*/\S*)")
_STATEMENT = re.compile(r"[(=[]\s?\w")
_LOSS = "the application's own code or data was withheld, so this trace may not fail"


class Gate:
    """For a result that is made of `trace`, and in which `failure` and `mismatch` were seen."""

    def __init__(
        self,
        recording: Trace,
        trace: Trace,
        failure: Failure,
        mismatch: Mismatch | None = None,
        scrubbing: Scrubbing | None = None,
        include_private: bool = False,
    ) -> None:
        scrubbing = scrubbing or Scrubbing()
        self._clearance = cleared = Clearance(trace, scrubbing, WORD.findall(failure.pattern or ""))
        self.is_scrubbed = scrubbing.has_run and (cleared.is_whole or not include_private)
        self._includes_private = include_private
        self.is_whole = cleared.is_whole or include_private
        self._allowed = {*cleared.words, *(TraceText(trace).words() if include_private else ())}
        self._redactor = Redactor(recording, trace, self._allowed)
        self.private_words = self._redactor.private_words
        self.hides_values = cleared.has_data and not include_private
        self._hides_text = cleared.has_text and not include_private
        # A compiler quotes whole lines, and a kernel can print its data in any form.
        self._hides_output = self._hides_text or (self.hides_values and trace.launches_kernels)
        self._printed = {
            as_bytes(line): scrubbing.has_run and not self._hides_output and self.redacted(line) == line
            for line in (call.text("line") for call in trace.calls_to(host.EXPECT_OUTPUT))
        }
        cleared.words.update(w for line, ok in self._printed.items() if ok for w in code_words(as_text(line)))
        self.withholding = Withholding()
        if not include_private:
            self.withholding = Withholding(
                self._is_private_text, cleared.is_private_data, cleared.has_includes
            )
        # What a sentence of the verdict may quote.
        lines = (line.strip() for code in TraceText(trace).code for line in code.splitlines())
        self._quotes = list(dict.fromkeys(filter(_STATEMENT.search, lines))) if self._hides_text else []
        self._mismatch = mismatch and self._sendable_mismatch(mismatch, trace)
        self.failure = self._sendable_failure(failure)

    def _is_private_text(self, text: bytes) -> bool:
        """A repro looks for a printed line between line breaks."""
        return not self._printed.get(text.strip(b"\n"), True) or self._clearance.is_private_text(text)

    def _sendable_mismatch(self, mismatch: Mismatch, trace: Trace) -> Mismatch:
        if mismatch.kernel and self.withholding.is_private_text(as_bytes(mismatch.kernel)):
            mismatch = replace_fields(mismatch, kernel=None)
        has_private_answer = any(
            map(self.withholding.is_private_data, blocks_of(trace.calls_to(host.EXPECT)))
        )
        if has_private_answer or (mismatch.of == "output" and self._hides_output):
            values = (str(mismatch.got), str(mismatch.expected))
            self._quotes += [value for value in values if len(value) >= SHORTEST_WORD]
            return replace_fields(mismatch, got=HIDDEN, expected=HIDDEN)
        return mismatch

    def _sendable_failure(self, failure: Failure) -> Failure:
        message, diagnostic = failure.message, None if self._hides_text else failure.diagnostic
        if self._mismatch:
            message = message and str(self._mismatch)
        elif self._hides_output and failure.kind not in (FailureKind.ERROR, FailureKind.LEAK):
            message = message if explicit_message(message or "") else None
        message, diagnostic = (text and self.redacted(text) for text in (message, diagnostic))
        return replace_fields(failure, message=message, diagnostic=diagnostic)

    def redacted(self, text: str, known: Collection[str] = ()) -> str:
        return self._redactor.redacted(text, known)

    def variables(self, needed: Mapping[str, str]) -> dict[str, str]:
        """Returns them as they may be shown. A driver's variable can hold the user's paths and macros."""

        def shown(part: re.Match[str]) -> str:
            return (part["flag"] or "") + self.redacted(part["name"] or part[0])

        return {name: _MACRO_OR_PATH.sub(shown, value) for name, value in needed.items()}

    def trace(self, trace: Trace) -> Trace:
        """Returns it with empty strings and zeros in the place of what is withheld."""
        withholding = self.withholding

        def blank(value: Value, strings: Collection[Value]) -> Value:
            if isinstance(value, tuple):
                return tuple(blank(item, strings) for item in value)
            if isinstance(value, Memory) and withholding.is_private_data(value):
                return replace_fields(value, pieces=())
            is_private = isinstance(value, bytes) and value in strings and withholding.is_private_text(value)
            return b"" if is_private else value

        def sendable(call: Call) -> Call:
            strings = [*strings_of(call), call.get("line")]
            args = tuple(blank(value, strings) for value in call.args)
            if args == call.args or call.function is host.FILE:
                return call
            blanked = replace_fields(call, args=args)
            return blanked.with_args(lengths=None) if call.does(Effect.TAKES_SOURCE) else blanked

        kept = (call for call in trace.calls if not (call.function is host.FILE and withholding.has_includes))
        calls = tuple(map(sendable, kept))
        lossy = (*map(self.redacted, trace.lossy), *[_LOSS] * (calls != trace.calls))
        return replace(trace, calls=calls, lossy=lossy, ending=self.failure)

    def result(self, result: Result) -> Result:
        """Returns it with every string redacted, whichever field holds it."""
        variables = (text for pair in result.environment.items() for text in pair)
        known = {*system_words(result), *WORD.findall(" ".join(variables))}

        def sendable(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: sendable(item) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return list(map(sendable, value))
            if not isinstance(value, str):
                return value
            for quote in self._quotes if " " in value else ():
                value = value.replace(quote, HIDDEN)
            return self.redacted(value, known)

        result = replace_fields(
            result,
            failure=self.failure,
            mismatch=self._mismatch,
            build_log=None if self._hides_text else result.build_log,
            edges=() if self.hides_values else result.edges,
        )
        return msgspec.convert(sendable(msgspec.to_builtins(result)), Result)

    def withheld(self, files: Mapping[str, bytes], sent: Trace, result: Result) -> dict[str, bytes]:
        """Returns the files with what was kept out of the repros, and any other with the user's words."""

        def has_stray_words(some: Mapping[str, bytes]) -> bool:
            return bool(stray_words(self.private_words, sent, result, some) - self._allowed)

        private = {name: content for name, content in files.items() if self.withholding.holds(name)}
        rest = {name: content for name, content in files.items() if name not in private}
        suspects = rest if not self._includes_private and has_stray_words(rest) else {}
        return private | {
            name: content for name, content in suspects.items() if has_stray_words({name: content})
        }


def listed(withheld: Collection[str]) -> tuple[str, ...]:
    """Returns their names as the result gives them. Those of include files are private too."""
    return tuple(dict.fromkeys(INCLUDES if name.startswith(INCLUDES) else name for name in withheld))
