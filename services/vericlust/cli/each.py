"""`vericlust kmeans FOLDER --each`: submits a job for each file, and gathers the results."""

from pathlib import Path
from typing import Any

import typer

from vericlust.cli.listing import print_table
from vericlust.cli.options import print_json, tell
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.progress import stages
from vericlust.cli.submitting import RunOptions
from vericlust.client import Client
from vericlust.each import FileJob, MakeJob, submit_files
from vericlust.results.outputs import save_result
from vericlust.wording import counted
from vericlust_common.errors import InputError
from vericlust_common.protocol.records import JobState

_UNUSABLE, _REFUSED = "unusable", "refused"
_EXIT_STATUS = {
    JobState.REJECTED: 1,
    _UNUSABLE: 2,
    _REFUSED: 3,
    JobState.FAILED: 3,
    JobState.CANCELLED: 3,
}


def run_each(
    data: list[str], make_job: MakeJob, running: RunOptions, output: OutputOptions
) -> None:
    """Exits with the highest status that any file would give alone."""
    if running.deployment is None:
        raise InputError("--each needs --deployment, whose owner remembers what was submitted")
    if output.out and any(output.out.resolve().is_relative_to(Path(d).resolve()) for d in data):
        raise InputError("--out lies among the data, so a rerun would take the results for data")
    with Client(running.deployment) as client, stages() as show:
        files: list[FileJob] = []
        for file in submit_files(client, data, make_job, running.job_options(), not running.detach):
            files.append(file)
            show(f"{counted(len(files), 'file')} submitted")
            if file.error:
                tell(f"No job for {file.name}: {file.error}")
        new, old = sum(each.new for each in files), sum(bool(each.job) for each in files)
        tell(f"Submitted {counted(new, 'job')}; {old - new:,} had been submitted before.")
        lines = []
        for done, file in enumerate(files):
            show(f"{done:,} of {counted(len(files), 'job')} done")
            lines.append(_follow(client, file, running.detach, output))
    if output.as_json:
        print_json({"jobs": lines})
    else:
        columns = ["name", "job", "state", "reason"]
        print_table(columns, ([line[each] or "-" for each in columns] for line in lines))
    raise typer.Exit(max(_EXIT_STATUS.get(line["state"], 0) for line in lines))


def _follow(client: Client, file: FileJob, detach: bool, output: OutputOptions) -> dict[str, Any]:
    line = {"file": file.file, "name": file.name, "job": file.job, "new": file.new}
    if file.job is None:
        return line | {"state": _REFUSED if file.refused else _UNUSABLE, "reason": file.error}
    status = client.status(file.job) if detach else client.wait(file.job)
    if output.out and status.state in (JobState.ACCEPTED, JobState.REJECTED):
        save_result(
            client.result(file.job, wait=False),
            output.out / file.name,
            file.file if output.needing_rows else None,
            format=output.format,
            distances=output.distances,
            annotate=output.annotate,
        )
    return line | {"state": status.state, "reason": status.reason}
