"""Every error that vericlust raises on purpose. Messages are written for the user."""


class VericlustError(Exception):
    """The root of vericlust's errors."""


class InputError(VericlustError, ValueError):
    """The data, an option or a file cannot be used. The message names the cause."""


class MalformedError(InputError):
    """Bytes from another party do not have the agreed form or signature."""


class UnfinishedError(VericlustError):
    """The work could not be finished, through no fault of the input."""


class RejectedError(VericlustError):
    """Every result that the pools returned was rejected."""
