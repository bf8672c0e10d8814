"""How a job's spec describes its parameters. The command line derives its options from this."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Help:
    """Annotates a field of a spec with its help text, and with how `--help` presents it."""

    text: str
    flags: tuple[str, ...] = ()
    """Only if the option is not simply named after the field."""
    metavar: str | None = None
    section: str | None = None
    minimum: int | None = None
    maximum: int | None = None
    """The command line checks these two early. The owner validates every parameter anyway."""


SEED = Help(
    "Fixes the random choices, but none that a check depends on.", minimum=0, maximum=2**32 - 1
)
Seed = Annotated[int, SEED]
