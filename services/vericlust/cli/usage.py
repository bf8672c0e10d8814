"""`vericlust usage`: the work that pools have done, and its cost."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from vericlust.cli.listing import local_time, print_table
from vericlust.cli.options import Deployment, Json, option, parse_age, print_json
from vericlust.client import Client
from vericlust.wording import number
from vericlust_common.errors import InputError
from vericlust_common.protocol.records import USAGE_PERIOD_SECONDS, Usage

_FIGURES = ("accepted_seconds", "wasted_seconds", "accepted_cost", "wasted_cost")


def usage(
    deployment: Deployment,
    since: Annotated[
        str, option("An age such as 7d, or a date such as 2027-01-31.", metavar="WHEN")
    ] = "30d",
    until: Annotated[
        str | None, option("The same. A date means that day's start.", metavar="WHEN")
    ] = None,
    by: Annotated[Literal["pool", "client"] | None, option("One line for each of these.")] = None,
    as_json: Json = False,
) -> None:
    """Show the slot time that pools spent for clients, accepted and wasted, and its cost."""
    first = _parse_time("--since", since)
    last = time.time() if until is None else _parse_time("--until", until)
    with Client(deployment) as client:
        found = client.usage(first, last)
    first, last = first - first % USAGE_PERIOD_SECONDS, last + -last % USAGE_PERIOD_SECONDS
    keys = [by] if by else ["pool", "client"]
    groups = defaultdict(list)
    for each in found:
        groups[tuple(getattr(each, key) for key in keys)].append(each)
    lines = [dict(zip(keys, names, strict=True)) | _sum(groups[names]) for names in sorted(groups)]
    if as_json:
        print_json({"since": first, "until": last, "usage": lines, "total": _sum(found)})
        return
    typer.echo(f"From {local_time(first)} to {local_time(last)}. Hours are those of one slot.")
    total = dict.fromkeys(keys, "") | {keys[0]: "total"} | _sum(found)
    print_table(
        [*keys, "accepted hours", "wasted hours", "accepted cost", "wasted cost"],
        ([*(line[key] for key in keys), *_cells(line)] for line in (*lines, total)),
    )
    if unpriced := sorted({each.pool for each in found if each.accepted_cost is None}):
        typer.echo(f"No price: {', '.join(unpriced)}. `vericlust pool set NAME --price` sets one.")


def _sum(rows: Sequence[Usage]) -> dict[str, Any]:
    """A cost is unknown if any part of it is."""
    columns = {name: [getattr(row, name) for row in rows] for name in _FIGURES}
    return {name: None if None in values else sum(values) for name, values in columns.items()}


def _cells(line: dict[str, Any]) -> list[str]:
    hours = [number(line[name] / 3600, 3) for name in _FIGURES[:2]]
    return hours + ["-" if line[name] is None else f"{line[name]:,.2f}" for name in _FIGURES[2:]]


def _parse_time(flag: str, text: str) -> float:
    if (age := parse_age(text)) is not None:
        return max(0.0, time.time() - age)
    try:
        return max(0.0, datetime.fromisoformat(text.strip()).timestamp())
    except (ValueError, OverflowError):
        raise InputError(
            f"{flag} {text}: write an age such as 7d or 12h, or a time such as 2027-01-31 or "
            "2027-01-31T14:00"
        ) from None
