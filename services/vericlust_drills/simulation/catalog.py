"""Finding and reading a simulation's scenario: a shipped question, a shipped drill, or a file."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vericlust_common.errors import InputError
from vericlust_drills import typos
from vericlust_drills.drills import catalog as drills
from vericlust_drills.drills.scenario import Batch, Pool, Scenario
from vericlust_drills.simulation.scenario import SimulatedBatch, SimulatedPool, Simulation

FOLDER = Path(__file__).with_name("questions")


def shipped() -> list[Simulation]:
    return [find(path) for path in sorted(FOLDER.glob("*.toml"))]


def find(name: str | Path) -> Simulation:
    """A shipped question or drill by its name, or else a file. Raises InputError."""
    files = {path.stem: path for each in (drills.FOLDER, FOLDER) for path in each.glob("*.toml")}
    path = files.get(str(name).lower(), Path(name).expanduser())
    if not path.suffix and not path.is_file():
        hint = f"{typos.did_you_mean(str(name), files)} `vericlust simulate --list` has all"
        raise InputError(f"there is no scenario {str(name)!r}; {hint.strip()}")
    document = drills.read_document(path)
    try:
        scenario = from_document(document)
    except InputError as error:
        raise InputError(f"{path} cannot be simulated: {error}") from error
    return replace(scenario, name=scenario.name or path.stem)


def from_document(document: Mapping[str, Any]) -> Simulation:
    """A scenario from the tables that its file would hold. Raises InputError."""
    match document:
        case {"sweep": {"vary": dict(vary)} as sweep}:
            document = {**document, "sweep": {**sweep, "vary": dict(_dotted(vary))}}
    return typos.convert(document, Simulation)


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML makes tables of a key with dots, unless it is in quotes."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def simulation_keys(document: Mapping[str, Any]) -> Iterator[str]:
    """The keys of a document that only a simulation can honour. It need not be valid."""
    for tables, simulated, real in (
        ([document], Simulation, Scenario),
        (document.get("pools"), SimulatedPool, Pool),
        (document.get("jobs"), SimulatedBatch, Batch),
    ):
        own = set(simulated.__struct_fields__) - set(real.__struct_fields__)
        for table in tables if isinstance(tables, list) else ():
            yield from filter(own.__contains__, table if isinstance(table, dict) else ())
