"""Finds readable text in data: ASCII and UTF-8, and alphabets in UTF-16 and UTF-32 of either byte order.

Numbers can spell text by chance. Of random floats, about 1 in 100 passes for four characters.
"""

import re
from collections.abc import Iterator

# Not `<=>?@`, in which the commonest floats end.
_PLAIN = rb"[A-Za-z0-9 ,.'/:_-]"
_TEXT = re.compile(
    rb"""%b(?:\0%b){3,}+|%b(?:\0\0\0%b){3,}+
    |(?P<alphabet>[^\0](?P<page>[\x03-\x0e])(?:[^\0](?P=page)){3,}+)
    |(?:[ -~\t\n\r]|[\xc3-\xdf][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}){2,}+"""
    % ((_PLAIN,) * 4),
    re.VERBOSE,
)
_LONG = re.compile(r"(?=.{6})(?:\W*\w){4}|.*?[^\x00-\x7f]{2}", re.DOTALL)
# A float's last byte is a capital, and in a word a capital seldom follows a small letter.
_SHORT = re.compile(rf"(?!.?.?[a-z][A-Z]){_PLAIN.decode()}{{4}}|[A-Za-z][a-z]{{2}}$|[A-Z]{{3}}$")


def _decoded(run: re.Match[bytes]) -> str:
    if run["alphabet"]:
        return run[0].decode("utf-16-le")
    return run[0].replace(b"\0", b"").decode(errors="ignore")


def texts_in(data: bytes) -> Iterator[tuple[slice, str]]:
    """Yields each run of text with its place. One character over and over says nothing."""
    for run in _TEXT.finditer(data):
        text = _decoded(run)
        is_alone = not (data[run.start() - 1 : run.start()] + data[run.end() : run.end() + 1]).strip(b"\0")
        is_short_text = _SHORT.search(text) and (len(text) > 3 or is_alone)
        if len(set(text)) > 1 and (_LONG.match(text) or is_short_text):
            yield slice(*run.span()), text


def has_text(data: bytes) -> bool:
    return any(texts_in(data))


def without_text(data: bytes, blank: bytes) -> bytes:
    """Returns the data with that byte for each of its text's, other than a wide character's zeros."""
    result = bytearray(data)
    for place, _ in texts_in(data):
        result[place] = data[place].translate(b"\0" + blank * 255)
    return bytes(result)
