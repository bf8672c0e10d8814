"""What a section of the benchmark reports.

A section is a module with `def measure(data: Path | None) -> Iterator[Row]`. `data` is the folder
of real data sets, if one was given; `datasets` finds them, or generates stand-ins.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Row:
    """One measured figure. Its target shows in the benchmark's output, and not in the manual."""

    measure: str
    """What was measured, the same for each case: "Fit over the fastest peer, one thread"."""
    case: str
    """On what: "Letter, k=50"."""
    figure: float
    unit: str = "x"
    """Printed after the figure and the target: "x", "%", " MB"."""
    target: float | None = None
    """None for a figure that is only reported."""
    bound: Literal["at least", "at most"] = "at least"
    detail: str = ""
    """The raw measurements behind the figure: "7.4 ms; faiss 109 ms"."""

    def format(self, value: float) -> str:
        """The figure or the target as text, with the unit."""
        return f"{value:,.0f}{self.unit}" if abs(value) >= 100 else f"{value:.3g}{self.unit}"

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return (
            self.figure >= self.target if self.bound == "at least" else self.figure <= self.target
        )
