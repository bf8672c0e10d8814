"""`vericlust demo --study`: three sites find clusters that none has alone, and a pool is caught."""

from pathlib import Path

import numpy as np
import typer

from vericlust import studies
from vericlust.cli.options import tell
from vericlust.cli.progress import study_progress
from vericlust.deployment.temporary import temporary_stack
from vericlust.wording import counted, listed, number
from vericlust_common.errors import UnfinishedError
from vericlust_common.meanshift.ckks import require_pyfhel
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.payloads import Array

_COLUMNS = {"age": (18.0, 100.0), "bmi": (12.0, 60.0)}
_GROUPS = [(32, 23), (55, 38), (78, 25)]
_SPREAD, _ROWS_OF_A_GROUP = (4.0, 2.2), 800
_GROUPS_AT = {"north": [0, 1], "east": [1, 2], "south": [0, 2]}


def show_a_study() -> None:
    require_pyfhel()
    typer.echo("Starting Redis, an owner, a verifier and two pools on this machine.")
    with temporary_stack(["nosy", "honest"]) as (stack, operator):
        stack.start_worker("nosy", "--slots", "1", "--cheat", "leak-rows")
        stack.start_worker("honest", "--slots", "2")
        stack.start_verifier("--slots", "2")
        stack.wait_until_ready()
        root = stack.layout.root
        logins = {name: root / f"{name}.toml" for name in ("analyst", *_GROUPS_AT)}
        for name, file in logins.items():
            operator.add_submitter(name, file)
        typer.echo(
            "The pool 'nosy' returns encrypted rows in place of sums, for the analyst to decrypt."
        )
        typer.echo("\nAn analyst makes a key, and terms for a study of age and bmi at epsilon 3.")
        terms = studies.create("patients", _COLUMNS, root / "study", deployment=logins["analyst"])
        rows = {site: _made_up_rows(groups) for site, groups in _GROUPS_AT.items()}
        for site, own in rows.items():
            sent = studies.contribute(terms, own, deployment=logins[site])
            typer.echo(
                f"  -> The site '{site}' encrypts {sent.rows:,} made-up rows, and goes offline."
            )
        result = _run(root / "study", logins["analyst"])
    typer.echo(f"From noisy sums alone, the analyst finds {counted(len(result.sizes), 'cluster')}:")
    for cluster, (size, (age, bmi)) in enumerate(zip(result.sizes, result.centers, strict=True)):
        typer.echo(f"  {cluster}: about {size:,} rows, around age {age:.0f} and bmi {bmi:.0f}")
    typer.echo("\nEach site labels its own rows with the model:")
    for site, own in rows.items():
        counts = np.bincount(result.model.predict(own), minlength=len(result.sizes))
        typer.echo(f"  {site}: {listed(list(map(str, counts)))} rows in these clusters")
    spent = number(result.receipt.epsilon_spent, 3)
    typer.echo(f"The signed receipt says that an epsilon of {spent} was spent.")


def _run(study: Path, analyst: Path) -> studies.StudyResult:
    caught = []

    def narrate(event: Event) -> None:
        if event.action is Action.ATTEMPT_REJECTED:
            caught.append(event.pool)
            tell(f"  x  Rejected, and '{event.pool}' is quarantined. {event.detail}")

    typer.echo("\nThe analyst asks about ten questions, which takes a minute or two:")
    with study_progress() as (_, on_question):
        result = studies.run(
            study, deployment=analyst, on_event=narrate, on_progress=lambda each: on_question(*each)
        )
    if not caught:
        raise UnfinishedError("the demo did not go as it should: no pool was caught")
    return result


def _made_up_rows(groups: list[int]) -> Array:
    centers = np.repeat([_GROUPS[each] for each in groups], _ROWS_OF_A_GROUP, axis=0)
    return np.random.default_rng(groups).normal(centers, _SPREAD)
