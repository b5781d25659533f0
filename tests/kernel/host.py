"""Stands in for the reducer: a predicate on the text takes the place of the driver."""

import re

from clmin.kernel.parse.tokens import flat_tokens


def words(text):
    return " ".join(token.text for token in flat_tokens(text))


def containing(*fragments):
    return lambda text: all(f" {words(fragment)} " in f" {words(text)} " for fragment in fragments)


def _divides_well(text):
    return not re.search(r"/ \(*0", text)


class Host:
    def __init__(self, text, fails, options="", is_defined=_divides_well, prints=lambda text: None):
        self.text, self.options = text, options
        self.tried, self.accepted, self.rounds = [], [], []
        self._fails, self._is_defined, self._prints = fails, is_defined, prints

    def follow(self, offers):
        while offer := next(offers, None):
            if self.adopt(offer.proposal):
                offers = offer.if_accepted()

    def screen(self, edits):
        self.tried += edits
        self.rounds.append(edits)
        return [self._fails(edit.text) for edit in edits]

    def are_defined(self, edits):
        return [self._is_defined(edit.text) for edit in edits]

    def printed(self, edit):
        return self._prints(edit.text)

    def adopt(self, edit):
        self.tried += [edit] * (edit not in self.tried)
        if is_accepted := self._fails(edit.text) and self._is_defined(edit.text):
            self.text, self.options = edit.text, edit.options
            self.accepted.append(edit)
        return is_accepted
