"""Takes the user's words out of what a replay printed, and out of what clmin says of it."""

import getpass
import os
import re
import socket
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from clmin.output.audit import WordFinder, is_clmins, is_neutral, private_words, prose_in, said_of_itself
from clmin.render.wording import WORD, TraceText, without_flags
from clmin.trace.model import Trace

HIDDEN = "…"
SHORTEST_WORD = 3


def _surroundings(recording: Trace) -> str:
    """Returns what a replay could learn of its user, where it is not confined."""
    facts = [*recording.command, *recording.environment.values(), *os.environ.values(), socket.gethostname()]
    with suppress(KeyError, OSError):  # a container's user may have no name
        facts.append(getpass.getuser())
    return without_flags(" ".join(facts))


class Redactor:
    """For the replays of `trace`. The `allowed` words stay."""

    def __init__(self, recording: Trace, trace: Trace, allowed: Collection[str]) -> None:
        self._recording, self._trace = recording, trace
        self._allowed = {*allowed, *said_of_itself(trace)}

    @cached_property
    def private_words(self) -> dict[str, None]:
        own = {} if self._trace is self._recording else private_words(self._trace)
        return private_words(self._recording) | own

    @cached_property
    def _within_reach(self) -> set[str]:
        words = (*TraceText(self._trace).words(), *WORD.findall(_surroundings(self._recording)))
        return {word for word in dict.fromkeys(words) if not is_neutral(word)}

    @cached_property
    def _finder(self) -> WordFinder:
        return WordFinder({*self._within_reach, *self.private_words} - self._allowed)

    def redacted(self, text: str, known: Collection[str] = ()) -> str:
        """A plain word that the replay did not have is the driver's, even if the recording has it too."""
        prose = prose_in(text)

        def shown(found: re.Match[str]) -> str:
            word = found[0]
            if len(word) < SHORTEST_WORD or word in self._allowed or word in known or is_clmins(word):
                return word
            if word in self._within_reach:
                return HIDDEN
            if word in prose:
                return word
            is_users = word in self.private_words or not all(map(is_clmins, self._finder.within([word])))
            return HIDDEN if is_users else word

        return WORD.sub(shown, text)
