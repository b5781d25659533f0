"""Process state that no OpenCL call shows, and the values that a trace may give it."""

import re

from clmin.api.drivers import may_restore

_NUMBER = r"\d{1,19}"
# what -> (pattern of the name, pattern of the value)
_FORMS = {
    "locale": ("", r"[\w.@=;-]{1,512}"),
    "ignore_signal": ("SIG(HUP|INT|QUIT|PIPE|ALRM|TERM|USR1|USR2|CHLD|FPE|XFSZ)", ""),
    "limit": ("stack|nofile|as|data", _NUMBER),
    "fp_traps": ("", r"((invalid|divbyzero|overflow|underflow|inexact)(,|$))*"),
    # clmin adds these itself, to bring out a failure that a plain replay hides.
    "guard_pages": ("", ""),
    "malloc_checks": ("", ""),
    "cold_cache": ("", ""),
    "recorded_pauses": ("", ""),
}
WORKAROUND = "workaround"  # the text of a workaround file, which clmin may add, and no trace may have
SWITCHES = tuple(what for what, form in _FORMS.items() if form == ("", ""))


def is_allowed(what: str, name: str, value: str) -> bool:
    if what == "env":
        return may_restore(name, value)
    form = _FORMS.get(what)
    return bool(form and re.fullmatch(form[0], name) and re.fullmatch(form[1], value, re.ASCII))


def describe(what: str, name: str, value: str) -> str:
    return {
        "env": f"{name}={value}",
        "locale": f"the locale {value}",
        "ignore_signal": f"{name} ignored",
        "limit": f"the limit {name}={value}",
        "fp_traps": f"floating-point traps ({value or 'none'})",
        "guard_pages": "an unreadable page behind each host buffer",
        "malloc_checks": "glibc's malloc checks",
        "recorded_pauses": "the application's pauses between calls",
        "cold_cache": "an empty kernel cache",
    }[what]
