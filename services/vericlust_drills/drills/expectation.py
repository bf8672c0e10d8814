"""The unit of a drill's verdict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Expectation:
    """One thing that a drill expects, whether it held, and the evidence."""

    name: str
    held: bool
    evidence: str
