"""`vericlust meanshift`."""

from typing import Annotated

import msgspec
import typer

from vericlust.cli.data import DataOptions
from vericlust.cli.options import grouped, option, print_json, tell
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.submitting import RunOptions
from vericlust.jobs import Job
from vericlust.results.origins import Origin
from vericlust.wording import counted, duration
from vericlust_common.errors import InputError
from vericlust_common.meanshift.ckks import require_pyfhel
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_owner.meanshift import Preview, preview


@grouped
def meanshift(
    source: DataOptions,
    spec: MeanShiftSpec,
    output: OutputOptions,
    running: RunOptions,
    dry_run: Annotated[bool, option("Print the plan, and encrypt nothing.", "--dry-run")] = False,
    show_rows: Annotated[
        bool, option("Plot individual rows in the report.", "--show-rows")
    ] = False,
) -> None:
    """Cluster a table with mean-shift on a pool that sees only ciphertexts."""
    if not dry_run:
        running.require_consistent(output)
        output.require_writable(source.data)
        if running.deployment is None:
            require_pyfhel()
    if dataset := source.dataset():
        if dry_run:
            raise InputError(f"--dry-run needs the rows here; name the files instead of {dataset}")
        rows, shown = running.fetch_dataset(dataset) if show_rows else (dataset, None)
        running.carry_out(Job(spec, rows), shown, output)
        return
    table = source.read()
    plan = preview(table.rows, spec)
    if not dry_run:
        tell(_describe(plan))
        origin = Origin.of(source.name, table, show_rows=show_rows)
        # Not `plan.spec`: the owner signs the warnings, so it must find them in its own search.
        running.carry_out(Job(spec, table.rows), origin, output)
    elif output.as_json:
        names = {"columns": table.columns, "encrypted_columns": plan.columns}
        print_json(msgspec.structs.asdict(plan) | names)
    else:
        typer.echo(_describe(plan))


def _describe(plan: Preview) -> str:
    lines = [f"Plan: {counted(plan.clusters, 'cluster')}, in {plan.mode} mode."]
    lines.append(f"  {'clusters':>8} {'bandwidth':>12} {'silhouette':>11} {'stability':>10}")
    for each in plan.candidates:
        remarks = ["chosen"] * (each.bandwidth == plan.spec.bandwidth)
        remarks += [f"unstable: {each.doubt}"] * (not each.stable)
        lines.append(
            f"  {each.clusters:>8} {each.bandwidth:>12g} {each.silhouette:>11.2f} "
            f"{each.stability:>10.2f}  {', '.join(remarks)}".rstrip()
        )
    lines += [
        f"  Circuit: {plan.profile}; kernel depth {plan.depth}, {counted(plan.rounds, 'round')}, "
        f"{counted(plan.dusts, 'dust')}, {counted(plan.exchanges, 'exchange')}.",
        f"  Cost: about {plan.upload_bytes / 1e6:,.0f} MB of upload, "
        f"{plan.download_bytes / 1e6:,.0f} MB of download, "
        f"{plan.memory_bytes / 1e6:,.0f} MB of memory and {duration(plan.seconds)} of CPU time.",
    ]
    if plan.outliers:
        lines.append(f"  Far outliers, which stay with the owner: {plan.outliers:,}.")
    if plan.recommended != plan.mode:
        change = "add" if plan.recommended == "assisted" else "drop"
        lines.append(f"  This data suits {plan.recommended} mode better: {change} --assisted.")
    return "\n".join(lines + [f"  {warning}" for warning in plan.warnings])
