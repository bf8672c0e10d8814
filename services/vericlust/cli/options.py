"""Options that several commands share, and how commands print."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Container
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec
import typer

from vericlust_common.parameters import SEED, Help

RUNNING = "Running the job"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def option(help: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    """An option whose choices, if it has any, ignore case."""
    return typer.Option(*names, help=help, rich_help_panel=panel, case_sensitive=False, **settings)


def _described(help: Help, *names: str) -> Any:
    settings = {"metavar": help.metavar, "min": help.minimum, "max": help.maximum}
    return option(help.text, *(help.flags or names), panel=help.section, **settings)


JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Json = Annotated[bool, option("Print one JSON object on standard output.", "--json")]
Seed = Annotated[int, _described(SEED)]
OnlyPools = Annotated[
    list[str] | None, option("Its jobs run only here. Repeat it for several.", metavar="NAME")
]
AvoidedPools = Annotated[
    list[str] | None, option("Its jobs never run here. Repeat it for several.", metavar="NAME")
]

_deployment = {"envvar": "VERICLUST_DEPLOYMENT", "metavar": "DIR"}
Deployment = Annotated[
    Path,
    option("The folder that `vericlust init` made, or a client's credential file.", **_deployment),
]
OptionalDeployment = Annotated[
    Path | None,
    option("Run on this deployment, instead of in this process.", panel=RUNNING, **_deployment),
]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each field of a command's dataclass or spec parameters into an option of its own.

    A parameter of the type `Annotated[dict[str, Any], SPEC]` gets the spec's fields as a dict,
    without those that the command has as parameters of its own.
    """
    parameters = inspect.signature(command).parameters
    groups = {
        name: fields
        for name, each in parameters.items()
        if (fields := _fields(each.annotation, parameters))
    }

    @wraps(command)
    def flat(**given: Any) -> None:
        built = {
            name: parameters[name].annotation(**{field: given.pop(field) for field in fields})
            for name, fields in groups.items()
        }
        command(**built, **given)

    offered = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for each in (groups[name].values() if name in groups else [parameter])
    ]
    flat.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in offered}
    return flat


def _fields(annotation: Any, taken: Container[str]) -> dict[str, inspect.Parameter]:
    """The options of a dataclass or a job's spec, by name. Any other type has none."""
    group = get_args(annotation)[-1] if get_origin(annotation) is Annotated else annotation
    if not isinstance(group, type):
        return {}
    if issubclass(group, msgspec.Struct):
        fields = inspect.signature(group).parameters
        return {name: _as_option(each) for name, each in fields.items() if name not in taken}
    return dict(inspect.signature(group).parameters) if is_dataclass(group) else {}


def _as_option(field: inspect.Parameter) -> inspect.Parameter:
    kind, help = get_args(field.annotation)
    # Naming a switch keeps typer from adding its --no- form.
    names = [f"--{field.name.replace('_', '-')}"] if field.default is False else []
    return field.replace(annotation=Annotated[kind, _described(help, *names)])


def parse_age(text: str) -> float | None:
    """The seconds in an age such as 30d or 12h, or None if it is no age."""
    age = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    return float(age[1]) * _UNIT_SECONDS[age[2]] if age else None


def print_json(value: object) -> None:
    """Print `value` as one line of ASCII JSON. It may hold msgspec structs and dataclasses."""
    typer.echo(json.dumps(msgspec.json.decode(msgspec.json.encode(value))))


def tell(message: str) -> None:
    """Say something to the person at the terminal, apart from the command's output."""
    # typer.echo would write past the stream that keeps lines above the progress spinner.
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Replace control characters, so that text from a file or a pool cannot steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
