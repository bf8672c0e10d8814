"""Every error that vericlust raises on purpose. Messages are written for the user."""

from typing import NamedTuple


class Advice(NamedTuple):
    """A parameter that a message names, and the value that it suggests, if any."""

    parameter: str
    value: bool | int | float | str | None = None

    def __str__(self) -> str:
        """As Python writes it: `bandwidth=2`."""
        if self.value is None:
            return self.parameter
        value = f"{self.value:g}" if isinstance(self.value, float) else repr(self.value)
        return f"{self.parameter}={value}"

    @property
    def as_option(self) -> str:
        """As the command line writes it: `--bandwidth 2`."""
        option = "--" + self.parameter.replace("_", "-")
        if self.value is None or self.value is True:
            return option
        return f"{option} {self.value:{'g' if isinstance(self.value, float) else ''}}"


Parts = tuple[str | Advice, ...]
"""A message in pieces, so that each interface can write its parameters in its own way."""


class VericlustError(Exception):
    """The root of vericlust's errors. Its arguments are the `Parts` of its message."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))

    @property
    def advice(self) -> list[Advice]:
        """The parameters that the message names."""
        return [each for each in self.args if isinstance(each, Advice)]

    @property
    def parts(self) -> Parts:
        """The message in pieces, or nothing if its text says it all."""
        return self.args if self.advice else ()

    @property
    def with_options(self) -> str:
        """The message as the command line, the history and the wire give it."""
        return "".join(
            each.as_option if isinstance(each, Advice) else str(each) for each in self.args
        )


class InputError(VericlustError, ValueError):
    """The data, an option or a file cannot be used. The message names the cause."""


class MalformedError(InputError):
    """Bytes from another party do not have the agreed form or signature."""


class UnfinishedError(VericlustError):
    """The work could not be finished, through no fault of the input."""


class RejectedError(VericlustError):
    """Every result that the pools returned was rejected."""
