"""`vericlust study`: joint clusters from several sites' rows, which nobody sees."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer
from rich import filesize

from vericlust import studies
from vericlust.cli import study_output as output
from vericlust.cli.data import DataOptions, split_items
from vericlust.cli.options import (
    AvoidedPools,
    Deployment,
    Json,
    OnlyPools,
    Seed,
    grouped,
    option,
    print_json,
    tell,
)
from vericlust.cli.progress import progress, stages, study_progress
from vericlust.client import Client
from vericlust.reading import Table
from vericlust.studies.analyst import DEFAULT_BUDGET
from vericlust.studies.columns import checked_columns, reading_for_a_study, require_rowwise
from vericlust.studies.folder import SECRET_KEY, TERMS
from vericlust.studies.result import FILES
from vericlust.studies.site import DEFAULT_LIMIT, require_acceptable
from vericlust.wording import counted, listed, number
from vericlust_common.errors import InputError
from vericlust_common.protocol.studies import StudyStatus

study = typer.Typer(add_completion=False, help="Cluster several sites' rows, which nobody sees.")

Which = Annotated[
    str, typer.Argument(metavar="STUDY", help="Its terms.json or its folder, or its name or id.")
]
Columns = Annotated[
    list[str],
    option(
        "Each column with its public range, as in age=18:100,bmi=12:60. Take the ranges from "
        "general knowledge, never from the rows.",
        "--columns",
        metavar="NAME=LOW:HIGH,...",
    ),
]
Epsilon = Annotated[float, option("The privacy budget. Less is more private, and needs more rows.")]
Delta = Annotated[float, option("The chance that the budget's bound does not hold.")]


@dataclass(frozen=True)
class _SiteData(DataOptions):
    """The terms fix the columns and their scale, and no row's id is used."""

    columns: Annotated[str | None, option("", "--only", hidden=True)] = None
    scale: Annotated[str, option("", hidden=True)] = "none"  # type: ignore[assignment]
    id_column: Annotated[str | None, option("", "--id", hidden=True)] = None
    missing: Annotated[
        Literal["refuse", "drop", "median"],
        option("What to do about missing values.", panel="Reading the data", metavar="refuse|drop"),
    ] = "refuse"

    def read_columns(self, names: Sequence[str]) -> Table:
        require_rowwise(vars(self))
        reading = msgspec.structs.replace(self.reading(), columns=list(names), columns_named=True)
        with reading_for_a_study():
            table = reading.read(self.data)
        tell("\n".join([f"Read {counted(len(table.rows), 'row')} from {self.name}.", *table.notes]))
        return table


@study.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the study.")],
    columns: Columns,
    out: Annotated[Path, option(f"Write {TERMS} and {SECRET_KEY} here.", metavar="DIR")],
    deployment: Deployment,
    epsilon: Epsilon = DEFAULT_BUDGET.epsilon,
    delta: Delta = DEFAULT_BUDGET.delta,
    site: Annotated[
        list[str] | None,
        option(
            "A login that may contribute. Repeat it for several. By default any may.",
            metavar="LOGIN",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """As the analyst, make a study's keys and terms."""
    sites = [each for given in site or () for each in split_items(given)] or None
    with progress() as on_event:
        terms = studies.create(
            name,
            _ranges(columns),
            out,
            deployment=deployment,
            epsilon=epsilon,
            delta=delta,
            sites=sites,
            on_event=on_event,
        )
    needed, least = studies.rows_needed(len(terms.columns), terms.budget), studies.least_rows(terms)
    if as_json:
        files = {"terms": str(out / TERMS), "secret_key": str(out / SECRET_KEY)}
        rows = {"least_rows": least, "rows_per_cluster": needed}
        print_json({"study": terms.id, "name": terms.name, **rows, **files})
        return
    output.say(
        f"Created the study {terms.name} ({terms.id[:12]}). {output.scope(terms)}",
        f"At epsilon {epsilon:g} it needs about {least:,} rows over all sites, and a cluster needs "
        f"about {needed:,} to be found.",
        f"Send {out / TERMS} to each site yourself, not through the deployment's operator.",
        f"Keep {out / SECRET_KEY} to yourself, and keep a copy: nothing can be read without it.",
    )


@study.command()
@grouped
def contribute(
    terms_file: Annotated[Path, typer.Argument(metavar="TERMS", help=f"The analyst's {TERMS}.")],
    source: _SiteData,
    deployment: Deployment,
    max_epsilon: Annotated[
        float, option("Refuse a study with a larger epsilon.")
    ] = DEFAULT_LIMIT.epsilon,
    max_delta: Annotated[
        float, option("Refuse a study with a larger delta.")
    ] = DEFAULT_LIMIT.delta,
    pad_to: Annotated[
        int,
        option(
            "Hide the rows among at least so many, to hide their number.", metavar="ROWS", min=0
        ),
    ] = 0,
    dry_run: Annotated[
        bool, option("Show the terms and check the rows, but send nothing.", "--dry-run")
    ] = False,
    as_json: Json = False,
) -> None:
    """As a site, encrypt your rows and upload them. Nothing more is needed from you."""
    terms = studies.read_terms(terms_file)
    require_acceptable(terms.budget, max_epsilon, max_delta)
    table, disclosure = source.read_columns(terms.names), studies.disclose(terms)
    if not as_json:
        output.print_disclosure(terms, disclosure)
    stopped = "Nothing was sent." if dry_run else "`vericlust study status` shows what arrived."
    with _if_interrupted(stopped), stages() as show:
        sent = studies.contribute(
            terms,
            table,
            deployment=deployment,
            max_epsilon=max_epsilon,
            max_delta=max_delta,
            pad_to=pad_to,
            dry_run=dry_run,
            on_block=lambda done, count: show(f"encrypted block {done} of {count}"),
            on_event=lambda event: show(f"uploading: {event.detail}"),
        )
    if as_json:
        print_json({**vars(sent), "dry_run": dry_run, "disclosure": disclosure._asdict()})
        return
    output.say(
        *output.clipping(sent.clipped),
        f"Nothing was sent. The {sent.rows:,} rows would be hidden among {sent.capacity:,}."
        if dry_run
        else f"Contributed {counted(sent.rows, 'row')}, encrypted and hidden among "
        f"{sent.capacity:,} ({filesize.decimal(sent.uploaded_bytes)}). Until the study is run, "
        "`vericlust study withdraw` takes them back.",
    )


@study.command()
def run(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `create` wrote.")],
    out: Annotated[Path, option("Write the model, receipt and report here.", metavar="DIR")],
    deployment: Deployment,
    without_awaited: Annotated[
        bool,
        option(
            "Start although a site that the terms name has not contributed.", "--without-awaited"
        ),
    ] = False,
    pool: OnlyPools = None,
    avoid_pool: AvoidedPools = None,
    as_json: Json = False,
) -> None:
    """As the analyst, find the clusters. If it is stopped, run it again to go on."""
    stopped = "The owner keeps every answer. Run this again to go on; none is paid for twice."
    with _if_interrupted(stopped), study_progress() as (on_event, on_progress):
        result = studies.run(
            folder,
            out,
            deployment=deployment,
            without_awaited=without_awaited,
            pools=pool or None,
            avoid_pools=avoid_pool or (),
            on_progress=lambda each: on_progress(*each),
            on_event=on_event,
        )
    receipt, terms = result.receipt, result.receipt.terms
    tell(f"Wrote {listed(FILES)} to {out}.")
    if as_json:
        print_json(
            {
                "study": terms.id,
                "columns": terms.names,
                "centers": result.centers.tolist(),
                "sizes": result.sizes,
                "rows": receipt.clusters.rows,
                "epsilon_spent": receipt.epsilon_spent,
                "questions": len(receipt.answers),
                "caveats": result.caveats,
                "files": FILES,
            }
        )
        return
    output.say(
        f"Found {counted(len(result.sizes), 'cluster')} in about {receipt.clusters.rows:,} rows of "
        f"{counted(len(receipt.requests[-1].sites), 'site')}, for an epsilon of "
        f"{number(receipt.epsilon_spent, 3)}.",
        *result.caveats,
    )
    output.print_clusters(terms.names, result.centers, result.sizes)
    output.say(f"Each site labels its rows with `vericlust predict {out} ROWS --out labels`.")


@study.command()
def status(
    deployment: Deployment,
    which: Annotated[
        str | None,
        typer.Argument(metavar="[STUDY]", help="Its terms.json or its folder, or its name or id."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show one study's sites and budget, or list the studies in which this login has a part."""
    with Client(deployment) as client:
        found = client.studies() if which is None else client.study(_identified(which))
    if as_json:
        print_json({"studies": found} if which is None else found)
    elif isinstance(found, StudyStatus):
        output.print_status(found)
    else:
        output.print_studies(found)


@study.command()
def withdraw(which: Which, deployment: Deployment, as_json: Json = False) -> None:
    """As a site, take your rows back. That is possible until the study is first run."""
    with Client(deployment) as client:
        found = client.withdraw(_identified(which))
    if as_json:
        print_json({"withdrawn": found.id})
    else:
        output.say(
            f"Withdrew from the study {found.name}. The deployment deletes the encrypted rows, but "
            "a backup made since they were contributed keeps them."
        )


@study.command()
def remove(which: Which, deployment: Deployment, as_json: Json = False) -> None:
    """As its analyst or the operator, delete a study with all its encrypted rows."""
    with Client(deployment) as client:
        found = client.remove_study(_identified(which))
    if as_json:
        print_json({"removed": found.id})
    else:
        output.say(
            f"Removed the study {found.name}.",
            f"Backups may still hold its encrypted rows, so delete its {SECRET_KEY} too.",
        )


@study.command()
@grouped
def rehearse(
    source: _SiteData,
    ranges: Columns,
    epsilon: Epsilon = DEFAULT_BUDGET.epsilon,
    delta: Delta = DEFAULT_BUDGET.delta,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """See what a study would find in public or made-up rows. It runs here, without encryption."""
    columns = _ranges(ranges)
    table = source.read_columns([each.name for each in checked_columns(columns)])
    found = studies.rehearse(columns, table, epsilon=epsilon, delta=delta, seed=seed)
    if as_json:
        print_json({**vars(found), "columns": list(columns), "centers": found.centers.tolist()})
        return
    count = counted(len(found.sizes), "cluster")
    output.say(
        *output.clipping(found.clipped),
        f"A study of these rows would find {count}.",
        *found.caveats,
    )
    output.print_clusters(list(columns), found.centers, found.sizes)


def _ranges(given: list[str]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for item in (item for text in given for item in split_items(text)):
        name, _, span = (part.strip() for part in item.rpartition("="))
        try:
            low, high = map(float, span.split(":") if name else ())
        except ValueError:
            raise InputError(
                f"--columns: {item!r} is not NAME=LOW:HIGH, as in age=18:100; "
                "write decimals with a point, and quote a name that has a comma"
            ) from None
        if re.search(r"=[^:=]+:", name):
            raise InputError(f"--columns: {item!r} has several ranges; put a comma between them")
        if name in ranges:
            raise InputError(f"--columns: the column {name!r} is named twice")
        ranges[name] = low, high
    return ranges


def _identified(which: str) -> studies.Terms | str:
    """A name cannot hold a slash, so what has one is a path even if it is missing."""
    path = Path(which)
    is_path = path.is_file() or (path / TERMS).exists() or "/" in which or path.suffix == ".json"
    return studies.read_terms(path) if is_path else which


@contextmanager
def _if_interrupted(advice: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        tell(f"Stopped. {advice}")
        raise
