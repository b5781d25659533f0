"""Makes a program one plain text: no comments, includes, conditionals or macros."""

import re
from collections.abc import Iterator, Mapping

from clmin.kernel.edit import Edit
from clmin.kernel.layout import tidy
from clmin.kernel.parse.options import option_value, split_options
from clmin.kernel.parse.tokens import flat_tokens, strip_comments
from clmin.kernel.scrub.preprocessor import Preprocessor

_MOST_FLIPS = 6
_USUAL_MACROS = (
    *("__ENDIAN_LITTLE__", "__IMAGE_SUPPORT__", "__clang__", "cl_khr_byte_addressable_store", "cl_khr_fp64"),
    *(f"cl_khr_{at}_int32_{kind}_atomics" for at in ("global", "local") for kind in ("base", "extended")),
)
_VERSIONS = {
    f"CL_VERSION_{version // 100}_{version // 10 % 10}": version for version in (100, 110, 120, 200, 300)
}
_DEVICE_VERSION = "__OPENCL_VERSION__"


def needs_flattening(text: str, options: str) -> bool:
    return "#" in text or "-D" in options


def flatter_versions(text: str, options: str, files: Mapping[str, bytes]) -> Iterator[Edit]:
    """Yields flatter versions of the program, boldest first. `files` are all that it may include.

    The driver's own macros are guessed. A wrong guess is either refused, or keeps the failure all the same.
    """
    seen = {(_words(text), options)} if strip_comments(text) == text else set()
    for edit in _versions(text, options, files):
        if (key := (_words(edit.text), edit.options)) not in seen:
            seen.add(key)
            yield edit


def _words(text: str) -> tuple[str, ...]:
    return tuple(token.text for token in flat_tokens(text))


def _versions(text: str, options: str, files: Mapping[str, bytes]) -> Iterator[Edit]:
    fallbacks = []
    for preprocessor, output in _guesses(text, options, files):
        # A file that was not captured may need any of the macros.
        edit = Edit(output, options if preprocessor.has_includes else _without(options, ("-D", "-U", "-I")))
        if preprocessor.has_error:
            fallbacks.append(edit)
        else:
            yield edit
            fallbacks += [] if fallbacks else [Edit(output, options)]
    yield from fallbacks
    cautious = Preprocessor(files, options, None)
    if (certain := _output(cautious, text)) is not None:
        yield Edit(certain, options if cautious.has_includes else _without(options, ("-I",)))
    yield Edit(tidy(strip_comments(text)), options)


def _guesses(text: str, options: str, files: Mapping[str, bytes]) -> Iterator[tuple[Preprocessor, str]]:
    """The usual driver first, then those that differ from it in one macro that the program asks about."""
    standard = re.search(r"-cl-std=CL(\d)\.(\d)", options)
    language = int(f"{standard[1]}{standard[2]}0") if standard else 120
    usual = dict.fromkeys(_USUAL_MACROS, 1) | _VERSIONS
    usual |= {"__OPENCL_C_VERSION__": language, _DEVICE_VERSION: language}
    usual["__FAST_RELAXED_MATH__"] = int("-cl-fast-relaxed-math" in options)
    first = Preprocessor(files, options, usual)
    if (output := _output(first, text)) is not None:
        yield first, output
    flips = [
        {name: 300 if name == _DEVICE_VERSION else int(not usual.get(name))}
        for name in first.consulted
        if name not in _VERSIONS and name != "__OPENCL_C_VERSION__"
    ]
    extensions = {name: 1 for name in first.consulted if name.startswith(("cl_khr_", "__opencl_c_"))}
    outputs = {output}
    for flip in [extensions, *flips[:_MOST_FLIPS]] if flips else []:
        other = Preprocessor(files, options, usual | flip)
        if (output := _output(other, text)) is not None and output not in outputs:
            outputs.add(output)
            yield other, output


def _output(preprocessor: Preprocessor, text: str) -> str | None:
    output = preprocessor.run(text)
    return output and tidy(output)


def _without(options: str, flags: tuple[str, ...]) -> str:
    every = split_options(options)
    kept = [option for option in every if not any(option_value(option, flag) for flag in flags)]
    return options if kept == every else " ".join(kept)
