"""Shows a shrink as it goes: one live line on a terminal, a plain line for each gain elsewhere."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from clmin.run.progress import Progress
from clmin.text import counted

_BARS = "▁▂▃▄▅▆▇█"
_PLOT_WIDTH = 16
_SMALL_GAINS = "little is left to gain; Ctrl-C gives a result now"
_WRITTEN = "repro.c is verified and written; trying other drivers and workarounds"
_SECONDS_BETWEEN_PLAIN_LINES = 10.0


def plot(history: Sequence[Progress]) -> str:
    """Calls over time, on a log scale."""
    top, end = math.log1p(max(point.calls for point in history)) or 1, history[-1].seconds
    times = (end * column / (_PLOT_WIDTH - 1) for column in range(_PLOT_WIDTH))
    sizes = (
        next((p.calls for p in reversed(history) if p.seconds <= time), history[0].calls) for time in times
    )
    return "".join(_BARS[round(math.log1p(size) / top * (len(_BARS) - 1))] for size in sizes)


def _in_words(now: Progress, may_stop: bool) -> str:
    speed = now.replays / now.seconds if now.seconds else 0
    size = counted(now.calls, "call") + (f", {now.bytes:,} bytes" if now.bytes else "")
    return (
        f"{size} | {counted(now.replays, 'replay')}, {speed:.0f}/s | {now.seconds:.0f} s | "
        f"{_WRITTEN if now.has_delivered else _SMALL_GAINS if may_stop else now.step.replace('_', ' ')}"
    )


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    history: list[Progress] = []
    if not sys.stderr.isatty():

        def print_gain(now: Progress) -> None:
            last = history[-1] if history else None
            is_gain = last and (now.calls, now.bytes) != (last.calls, last.bytes)
            is_news = last and now.has_small_gains_left and not any(p.has_small_gains_left for p in history)
            if (
                not last
                or is_news
                or now.has_delivered != last.has_delivered
                or (
                    is_gain
                    and (
                        now.calls * 2 <= last.calls
                        or now.seconds > last.seconds + _SECONDS_BETWEEN_PLAIN_LINES
                    )
                )
            ):
                history.append(now)
                print(_in_words(now, bool(is_news)), file=sys.stderr, flush=True)

        yield print_gain
        return

    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", "loading the trace")

    def update(now: Progress) -> None:
        if not history or now.calls != history[-1].calls:
            history.append(now)
        words = _in_words(now, now.has_small_gains_left)
        spinner.update(text=Text.assemble((plot([*history, now]), "cyan"), " ", words, no_wrap=True))

    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield update
