"""The TOML file that describes an experiment."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_drills import typos

_Count = Annotated[int, msgspec.Meta(ge=1, le=10**7)]
_Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]
_Name = Annotated[str, msgspec.Meta(pattern=r"^\w", max_length=100)]
"""It opens a cell of the table, where a leading `=` would make a formula."""
_NOT_EMPTY = msgspec.Meta(min_length=1)


class Data(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One data set of a grid: the rows of `files`, joined, or else generated ones."""

    name: _Name
    k: _Count
    files: list[str] = []
    rows: _Count = 2000
    columns: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 2
    offset: float = 0.0
    varied: bool = False
    """Draw awkward data anew for each trial, with `k`, `rows` and `columns` as upper limits."""
    tiny_clusters: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0
    """So many of the k generated clusters have only three rows, and lie far from the others."""
    heavy_rows: Annotated[int, msgspec.Meta(ge=0, le=10**7)] = 0
    """So many random rows each weigh as much as a twentieth of all the others."""
    start: Literal["default", "random"] = "default"
    """"random" starts each trial from k random rows, in place of the owner's choice."""


class _Grid(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"
):
    format: Literal[1] = 1
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    trials: _Count = 20
    data: Annotated[list[Data], _NOT_EMPTY]


class DetectionGrid(_Grid, frozen=True, kw_only=True, tag="detection"):
    """Asks how often each check rejects each cheat."""

    cheats: Annotated[list[str], _NOT_EMPTY]
    """As a worker takes them, or "honest"."""
    checks: Annotated[dict[_Name, dict[str, Any]], _NOT_EMPTY]
    """Job parameters under a name, which is also the check's unless they name another."""

    def spec(self, name: str, k: int, seed: int) -> KMeansSpec:
        """Raises InputError."""
        try:
            fields = {"check": name, **self.checks[name], "k": k, "seed": seed}
            return msgspec.convert(fields, KMeansSpec)
        except msgspec.ValidationError as error:
            raise InputError(f"the check {name!r} cannot be used: {error}") from error


class RobustnessGrid(_Grid, frozen=True, kw_only=True, tag="robustness"):
    """Asks whether flipped labels are caught as often as alpha and beta say."""

    checks: Annotated[list[Literal["sample", "traps"]], _NOT_EMPTY]
    alphas: Annotated[list[_Share], _NOT_EMPTY]
    betas: Annotated[list[_Share], _NOT_EMPTY]


class TrapsGrid(_Grid, frozen=True, kw_only=True, tag="traps"):
    """Asks what traps catch and what they cost."""

    thetas: Annotated[list[_Count | Literal["natural"]], _NOT_EMPTY]
    """"natural" stands for the iterations that the job takes without traps."""
    every_stop: bool = True
    timings: _Count = 1
    """How often to time each step. The fastest counts."""


Grid = DetectionGrid | RobustnessGrid | TrapsGrid


def read_grid(path: Path) -> Grid:
    """Raises InputError."""
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        grid: Grid = typos.convert({"kind": "detection", **fields}, Grid)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    names = [data.name for data in grid.data]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: each data set needs a name of its own")
    return grid
