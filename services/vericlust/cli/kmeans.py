"""`vericlust kmeans`."""

import dataclasses
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from vericlust.cli.data import DataOptions
from vericlust.cli.options import RUNNING, grouped, option, tell
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.submitting import RunOptions
from vericlust.job_inputs import KMeansData
from vericlust.jobs import Job
from vericlust.results.origins import Origin
from vericlust.sweeps.candidates import parse_k
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import Init, KMeansSpec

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


def _of_files(source: DataOptions, init: str | None, weights: str | None) -> KMeansData:
    table, _, given_weights = source.read_with(weights=weights)
    return KMeansData.of_table(source.name, table, init, given_weights)


def _of_dataset(
    name: str, running: RunOptions, init: str | None, weights: str | None
) -> KMeansData:
    with running.client_for(name) as client:
        data = KMeansData.of_dataset(client, name, init, weights)
    for note in data.notes:
        tell(note)
    return data
