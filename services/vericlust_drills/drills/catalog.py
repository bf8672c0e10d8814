"""Finding and reading scenarios: the shipped ones, and users' own files."""

import re
import typing
from difflib import get_close_matches
from pathlib import Path

from msgspec.structs import replace

from vericlust_common.errors import InputError
from vericlust_common.protocol.credentials import read_toml
from vericlust_drills.drills.scenario import EventName, FaultAction, Scenario

FOLDER = Path(__file__).with_name("scenarios")
_CHOICES = {"do": FaultAction, "on": EventName, "until": EventName, "action": EventName}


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


def _shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"), key=lambda each: each.stem)}


def _read(path: Path) -> Scenario:
    try:
        scenario = read_toml(path, Scenario, "a drill's scenario")
    except InputError as error:
        # msgspec says that a value is not among the choices, but not what they are.
        field = re.search(r"Invalid enum value .*\.(\w+)`$", str(error))
        if choices := field and typing.get_args(_CHOICES.get(field[1])):
            raise InputError(f"{error}; choose from {', '.join(choices)}") from error
        raise
    return replace(scenario, name=scenario.name or path.stem)
