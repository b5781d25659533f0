"""Shows typer the options that clmin's classes of options describe."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from clmin.options import Option, is_group

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Verbose = Annotated[
    int,
    typer.Option(
        "--verbose",
        "-v",
        count=True,
        metavar="",
        show_default=False,
        help="Say more. With -vv, a line for each replay.",
    ),
]


@functools.cache
def _parameter(option: Option, default: object) -> inspect.Parameter:
    """The field's default is shown only outside the panels. Within them the help says it in words."""
    least, most = option.within or (None, None)
    described = typer.Option(
        *option.flags,
        help=option.help,
        metavar=option.metavar,
        min=least,
        max=most,
        envvar=option.envvar,
        show_envvar=False,
        rich_help_panel=option.panel,
    )
    return inspect.Parameter(
        option.keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if option.panel else default,
        annotation=Annotated[option.takes | None, described],
    )


def with_option_groups(command: Callable[..., object]) -> Callable[..., object]:
    """Lets a command take, say, MachineOptions. A later parameter replaces an option of its name."""
    own = inspect.signature(command).parameters
    groups = {name: each.annotation for name, each in own.items() if is_group(each.annotation)}
    flat: dict[str, inspect.Parameter] = {}
    for name, each in own.items():
        if name in groups:
            flat |= {option.keyword: _parameter(option, default) for option, default in groups[name].table()}
        else:
            flat[name] = each.replace(kind=each.KEYWORD_ONLY)

    def flat_command(**given: Any) -> object:
        return command(**{name: groups[name].of(given) if name in groups else given[name] for name in own})

    functools.update_wrapper(flat_command, command, assigned=("__name__", "__doc__"))
    flat_command.__dict__["__signature__"] = inspect.Signature(list(flat.values()))
    flat_command.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return flat_command
