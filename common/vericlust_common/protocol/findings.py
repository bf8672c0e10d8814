"""What a check found."""

from typing import Any, Self

import msgspec

from vericlust_common.protocol import canonical

Figures = dict[str, int | float | str]
MAX_STATEMENT_CHARACTERS = 1000


class Scope(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What of a job an accepting check saw. A receipt is valid only if it says the same."""

    parameters: dict[str, Any] | None = None
    inputs: list[str] = []
    """The checked arrays that the client sent. Any other input must have been checked too."""
    released: dict[str, str] = {}
    """For each array to release, the checked array that it is. Empty if others are released."""
    part: tuple[int, int] | None = None
    """If verifiers shared the rows: which of how many parts this check saw, counting from 0."""
    interim: bool = False
    """The check saw a job that was still under way, so it vouches for no result."""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "parameters", canonical.representable(self.parameters))


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """The outcome of one check. It goes into the receipt, so it must hold nothing private."""

    accepted: bool
    check: str
    statement: str
    """What the check established or, for a rejection, what it found wrong."""
    caveat: str = ""
    """What the check did not establish."""
    figures: Figures = {}
    scope: Scope | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def malformed(cls, error: Exception) -> Self:
        return cls(accepted=False, check="form", statement=f"The result is malformed: {error}.")

    def __post_init__(self) -> None:
        # A cheat can cause any value and put its own words into an error. Neither may spoil the
        # receipt, which is JSON and must fit in one message.
        msgspec.structs.force_setattr(self, "figures", canonical.representable(self.figures))
        msgspec.structs.force_setattr(self, "statement", self.statement[:MAX_STATEMENT_CHARACTERS])
