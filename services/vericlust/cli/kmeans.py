"""`vericlust kmeans`."""

import dataclasses
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from msgspec.structs import replace

from vericlust.cli.data import DataOptions
from vericlust.cli.options import RUNNING, grouped, option, tell
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.submitting import RunOptions
from vericlust.jobs import Job
from vericlust.reading import Table, read_centers, read_weights
from vericlust.reading.ids import Ids
from vericlust.results.origins import Origin
from vericlust.starts import auto_n_init
from vericlust.sweeps.candidates import parse_k
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import Init, KMeansSpec
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import DatasetStatus

_K = (
    "The number of clusters. A range like 2-10, a list like 4,8,16, or auto tries each and "
    "releases the best."
)
_INIT = "How to choose a start: auto, k-means++ or random. Or a file of starting centers."
_EACH = "A job for each file of DATA. A rerun submits only those that are new, changed or failed."
_N_INIT = "Run from so many starts, and keep the best. auto is up to 10, as many as are cheap."


@grouped
def kmeans(
    source: DataOptions,
    k: Annotated[str, option(_K, "-k", "--clusters", metavar="K")],
    parameters: Annotated[dict[str, Any], KMeansSpec],
    output: OutputOptions,
    running: RunOptions,
    n_init: Annotated[str, option(_N_INIT, metavar="N|auto")] = "auto",
    init: Annotated[str, option(_INIT, metavar="METHOD|FILE")] = "auto",
    weights: Annotated[str | None, option("A weight for each row.", metavar="FILE")] = None,
    each: Annotated[bool, option(_EACH, "--each", panel=RUNNING)] = False,
) -> None:
    """Cluster a table with k-means on an untrusted pool, and have the result checked."""
    clusters, starts = parse_k(k), _parse_n_init(n_init)
    parameters["init"], start_file = _parse_init(init)
    running.require_consistent(output)
    if not isinstance(clusters, int):
        running.require_fit_for_sweep()
        if start_file is not None:
            raise InputError("--init FILE has the centers for one k, so -k must be that number")
    if each:
        if weights is not None or not isinstance(clusters, int):
            raise InputError("--each takes one number for -k, and no --weights")
        if output.out is None:
            output.require_writable()
        _run_each(source, KMeansSpec(k=clusters, **parameters), starts, start_file, running, output)
        return
    output.require_writable([*source.data, weights])
    if start_file is not None and parameters["max_iter"] == 1:
        _point_to_predict(Path(start_file).parent)

    if dataset := source.dataset():
        data = _of_dataset(dataset, running, start_file, weights)
    else:
        data = _of_files(source, start_file, weights)

    if not isinstance(clusters, int):
        from vericlust.sweeps.sweep import choose_k

        sweep = partial(choose_k, data.rows, k, n_init=starts, weights=data.weights, **parameters)
        running.carry_out_sweep(sweep, data.origin, output)
        return
    running.carry_out(data.job(KMeansSpec(k=clusters, **parameters), starts), data.origin, output)


class _Data(NamedTuple):
    rows: Array | DatasetStatus
    shape: tuple[int, ...]
    start: Array | None = None
    weights: Array | None = None
    origin: Origin | None = None
    """None for a dataset, whose own the owner attaches."""

    def job(self, spec: KMeansSpec, starts: int | Literal["auto"]) -> Job:
        if starts == "auto":
            starts = auto_n_init(spec, self.shape) if self.start is None else 1
        return Job(replace(spec, n_init=starts), self.rows, self.start, self.weights)


def _run_each(
    source: DataOptions,
    spec: KMeansSpec,
    starts: int | Literal["auto"],
    start_file: str | None,
    running: RunOptions,
    output: OutputOptions,
) -> None:
    from vericlust.cli.each import run_each

    def make_job(file: str) -> tuple[Job, Origin]:
        data = _of_files(dataclasses.replace(source, data=[file]), start_file, None)
        assert data.origin
        return data.job(spec, starts), data.origin

    source.reading()  # A bad option is one error, and not one for each file.
    run_each(source.data, make_job, running, output)


def _parse_init(text: str) -> tuple[str, str | None]:
    """The way to choose a start, and the file that has one. A file of such a name is read."""
    method = text.strip().lower().replace("kmeans++", "k-means++")
    if method in get_args(Init) and not Path(text).is_file():
        return method, None
    return "auto", text


def _parse_n_init(text: str) -> int | Literal["auto"]:
    if text.strip().lower() == "auto":
        return "auto"
    try:
        return int(text)
    except ValueError:
        raise InputError(f"--n-init must be a whole number or auto, not {text!r}") from None


def _point_to_predict(folder: Path) -> None:
    """One iteration from earlier centers looks like a way to label new rows, and is none."""
    result = shlex.quote(str(folder)) if (folder / "model.json").exists() else "RESULT"
    tell(
        "This fits again: it scales and fills by this data, and moves the centers. To label new "
        f"rows with an earlier result, use `vericlust predict {result} DATA`."
    )


def _of_files(source: DataOptions, init: str | None, weights: str | None) -> _Data:
    table, _, given_weights = source.read_with(weights=weights)
    start = None if init is None else read_centers(init, table)
    origin = Origin.of(source.name, table, show_rows=True)
    return _Data(table.rows, table.rows.shape, start, given_weights, origin)


def _of_dataset(name: str, running: RunOptions, init: str | None, weights: str | None) -> _Data:
    if init is None and weights is None:
        dataset = running.find_dataset(name)
        return _Data(dataset, (dataset.rows, dataset.columns))
    dataset, origin = running.fetch_dataset(name)
    described = origin.description
    # These files are matched to the columns, scaling, ids and kept rows, and to no value.
    unread = np.broadcast_to(np.nan, (dataset.rows, dataset.columns))
    table = Table(
        unread,
        described.columns,
        kept=origin.kept,
        scaling=origin.scaling,
        id_column=described.id_column,
        ids=None if described.ids is None else Ids.of(described.ids),
    )
    start = None if init is None else read_centers(init, table)
    given_weights = None if weights is None else read_weights(weights, table)
    for note in table.notes:
        tell(note)
    if given_weights is not None:
        _require_no_column_of(given_weights, origin)
    return _Data(dataset, unread.shape, start, given_weights)


def _require_no_column_of(weights: Array, origin: Origin) -> None:
    """From a file, a column that repeats the weights is left out. A dataset's columns are fixed."""
    from vericlust.reading.repeats import repeats_of_weights

    if origin.sample is None or (origin.reading and origin.reading.columns_named):
        return
    sample = Table(origin.sample, origin.description.columns, scaling=origin.scaling)
    if repeats := repeats_of_weights(sample, weights[origin.sampled]):
        raise InputError(
            f"the column {repeats[0]!r} of {origin.description.name} repeats the weights; add the "
            "dataset again, and say with --columns which columns are data"
        )
