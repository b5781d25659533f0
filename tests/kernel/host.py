"""Stands in for the reducer: a predicate on the text takes the place of the driver."""

from itertools import islice

from clmin.kernel.parse.tokens import count_tokens, flat_tokens


def words(text):
    return " ".join(token.text for token in flat_tokens(text))


def containing(*fragments):
    return lambda text: all(f" {words(fragment)} " in f" {words(text)} " for fragment in fragments)


class Host:
    def __init__(self, text, fails, options="", *, only_smaller=False, at_once=1):
        self.text, self.options = text, options
        self.tried, self.accepted = [], []
        self._fails, self._only_smaller, self._at_once = fails, only_smaller, at_once

    def follow(self, offers):
        """Before each answer, draws `at_once - 1` offers deep into the other branch, as speculation would."""
        while offer := next(offers, None):
            list(islice(offer.if_accepted(), self._at_once - 1))
            if self._accepts(offer.proposal):
                offers = offer.if_accepted()

    def _accepts(self, edit):
        if self._only_smaller:
            assert (count_tokens(edit.text), len(edit.text)) < (count_tokens(self.text), len(self.text))
        self.tried.append(edit)
        if is_accepted := self._fails(edit.text):
            self.text, self.options = edit.text, edit.options
            self.accepted.append(edit)
        return is_accepted
