"""Finding and reading scenarios: the shipped ones, and users' own files."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vericlust_common.errors import InputError
from vericlust_common.protocol.credentials import read_toml
from vericlust_drills import typos
from vericlust_drills.drills.scenario import Scenario
from vericlust_worker.cheating import located_in

FOLDER = Path(__file__).with_name("scenarios")


def shipped() -> list[Scenario]:
    return [_read(path) for path in _shipped_files().values()]


def find(name: str) -> Scenario:
    """A shipped scenario by its name, or else a file. Raises InputError."""
    files = _shipped_files()
    path = files.get(name.lower(), Path(name).expanduser())
    if not path.suffix and not path.is_file():
        hint = "".join(f"did you mean {each}? " for each in get_close_matches(name, files, n=1))
        raise InputError(f"there is no scenario {name!r}; {hint}`vericlust drill --list` has all")
    return _read(path)


def read_document(path: Path) -> dict[str, Any]:
    """A scenario's tables, which have yet to be validated. Raises InputError."""
    document = read_toml(path, dict[str, Any], "a drill's scenario")
    _anchor_files(document, path.parent)
    return document


def _shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"), key=lambda each: each.stem)}


def _read(path: Path) -> Scenario:
    document = read_document(path)
    try:
        scenario = typos.convert(document, Scenario)
    except InputError as error:
        from vericlust_drills.simulation.catalog import simulation_keys

        if key := next(simulation_keys(document), None):
            raise InputError(
                f"{path} has the key {key!r}, which only `vericlust simulate` can honour"
            ) from error
        raise InputError(f"{path}: {error}") from error
    return replace(scenario, name=scenario.name or path.stem)


def _anchor_files(document: dict[str, Any], folder: Path) -> None:
    """Have data and cheats' modules looked for beside the scenario, wherever it is run from."""
    for batch in _tables(document, "jobs"):
        match batch.get("data"):
            case str(path):
                batch["data"] = _beside(folder, path)
            case {"path": str(path)}:
                batch["data"]["path"] = _beside(folder, path)
    for pool in _tables(document, "pools"):
        if isinstance(cheats := pool.get("cheats"), list):
            pool["cheats"] = [
                located_in(folder, each) if isinstance(each, str) else each for each in cheats
            ]


def _tables(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """The document has not been validated yet, so anything may stand under the key."""
    found = document.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _beside(folder: Path, path: str) -> str:
    return path if "://" in path or not path else str(folder / Path(path).expanduser())
