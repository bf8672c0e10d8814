"""The figures that a simulation runs on: those that its scenario states, and measured ones."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from vericlust_common.errors import InputError
from vericlust_drills.drills.data_file import DataFile
from vericlust_drills.drills.scenario import Table
from vericlust_drills.simulation.scenario import SimulatedBatch, Simulation
from vericlust_worker.cheating import name_of
from vericlust_worker.fault_injection import HARMLESS

T = TypeVar("T")
_USUAL_PASSES = 20
_Amount = Annotated[float, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Overheads(Table, frozen=True, kw_only=True):
    """A scenario's `Costs`, with none left out."""

    owner_job: _Amount
    owner_small_job: _Amount
    owner_task: _Amount
    owner_message: _Amount
    task_delay: _Amount
    transfer_delay: _Amount
    bandwidth: Annotated[float, msgspec.Meta(gt=0)]
    startup: _Amount
    warm_up: _Amount


class Timings(Table, frozen=True, kw_only=True):
    """What an honest job takes, as in `JobCosts`."""

    compute: _Amount
    check: _Amount
    plan: _Amount = 0.0
    passes: Annotated[int, msgspec.Meta(ge=1)] = _USUAL_PASSES
    variation: _Amount = 0.0
    client: _Amount = 0.0
    """Making its rows and checking its result, which a drill's client does between two jobs."""


class Detection(Table, frozen=True, kw_only=True):
    """How one cheat fares against one batch's check. The rest pass, and are within its bounds."""

    caught: _Share
    wrong: _Share
    effort: _Amount = 1.0
    """The time that it takes, over an honest task's."""
    trials: int = 0
    """0 if the scenario states the rate."""


class BatchCosts(msgspec.Struct, frozen=True):
    """All that a simulation knows of one batch's jobs."""

    timings: Timings
    cheats: dict[str, Detection]


class Assumptions(msgspec.Struct, frozen=True):
    """With a scenario and its seed, these decide everything that happens."""

    overheads: Overheads
    batches: list[BatchCosts]


class _Measured(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    format: Literal[1] = 1
    overheads: Overheads | None = None
    timings: dict[str, Timings] = {}
    detection: dict[str, Detection] = {}


class CostBook:
    """Measures each cost on this machine when it is first needed, and keeps it."""

    def __init__(
        self, path: str | Path | None = None, on_measuring: Callable[[str], object] = len
    ) -> None:
        """With a `path`, costs are read from that file and added to it. Raises InputError."""
        self._path = path and Path(path)
        self._on_measuring = on_measuring
        self._measured = _read(self._path) if self._path and self._path.exists() else _Measured()

    def assumptions(self, scenario: Simulation) -> Assumptions:
        """Raises InputError, or UnfinishedError if a measurement fails."""
        cheats = [each for pool in scenario.pools for each in pool.cheats]
        lies = [each for each in dict.fromkeys(cheats) if name_of(each) not in HARMLESS]
        batches = [
            BatchCosts(self._timings(batch), {lie: self._detection(batch, lie) for lie in lies})
            for batch in scenario.jobs
        ]
        return Assumptions(self._overheads(scenario), batches)

    def _overheads(self, scenario: Simulation) -> Overheads:
        stated = _given(scenario.costs, Overheads)
        if len(stated) == len(Overheads.__struct_fields__):
            return Overheads(**stated)
        if self._measured.overheads is None:
            from vericlust_drills.simulation.measure_stack import measure_overheads

            self._on_measuring("the services' own costs, on a private stack")
            self._measured.overheads = measure_overheads()
            self._save()
        return replace(self._measured.overheads, **stated)

    def _timings(self, batch: SimulatedBatch) -> Timings:
        stated = _given(batch.costs, Timings)
        if batch.costs.stated:
            return Timings(**stated)
        from vericlust_drills.simulation.measure_jobs import measure_timings

        measured = self._recall(self._measured.timings, _job(batch), lambda: measure_timings(batch))
        return replace(measured, **stated)

    def _detection(self, batch: SimulatedBatch, cheat: str) -> Detection:
        if (caught := batch.costs.caught) is not None:
            return Detection(caught=caught, wrong=1 - caught)
        from vericlust_drills.simulation.measure_jobs import measure_detection

        subject = f"{_cheat(cheat)} {batch.costs.trials:,} times against {_job(batch)}"
        known = self._measured.detection
        return self._recall(known, subject, lambda: measure_detection(batch, cheat))

    def _recall(self, known: dict[str, T], subject: str, measure: Callable[[], T]) -> T:
        if subject not in known:
            self._on_measuring(subject)
            known[subject] = measure()
            self._save()
        return known[subject]

    def _save(self) -> None:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_name(f"{self._path.name}.draft")
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(self._measured)) + b"\n")
            draft.replace(self._path)


def _read(path: Path) -> _Measured:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_Measured)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a file of measured costs ({error}); delete it to measure again"
        ) from error


def _given(table: msgspec.Struct, wanted: type[msgspec.Struct]) -> dict[str, int]:
    names = wanted.__struct_fields__
    return {key: each for key, each in asdict(table).items() if key in names and each is not None}


def _job(batch: SimulatedBatch) -> str:
    """Words for all that a measurement depends on. Changed data is measured again."""
    spec = batch.kmeans
    changed = [
        f"{field.name}={value}"
        for field in msgspec.structs.fields(spec)
        if (value := getattr(spec, field.name)) != field.default
    ]
    rows = f"{batch.rows:,} x {batch.columns:,}"
    if isinstance(batch.data, DataFile):
        rows += f" of {Path(batch.data.path).name} {_digest(batch.data.table.rows.tobytes())}"
    return f"k-means on {rows} with {', '.join(changed)}"


def _cheat(cheat: str) -> str:
    """A cheat in a file of the user's own is measured again when that has changed."""
    file = Path(name_of(cheat).rpartition(":")[0])
    return f"{Path(cheat).name} {_digest(file.read_bytes())}" if file.suffix == ".py" else cheat


def _digest(contents: bytes) -> str:
    return f"({sha256(contents).hexdigest()[:12]})"
