"""The refusals that a program may want to tell apart. Each travels under its `code`."""

from vericlust_common.errors import InputError, UnfinishedError, VericlustError


class TokenError(InputError):
    """The token is missing, unknown, revoked or expired."""


class ForbiddenError(InputError):
    """The login, or the token, lacks the right."""


class NotFoundError(InputError):
    """There is no such thing, or it is another login's."""


class ConflictError(InputError):
    """The request contradicts what is there already."""


class NoResultError(UnfinishedError):
    """The job is still open, or ended without a verdict."""


class LimitError(UnfinishedError):
    """A limit on queued jobs or on storage is reached."""


BY_CODE: dict[str, type[VericlustError]] = {
    "token": TokenError,
    "forbidden": ForbiddenError,
    "not_found": NotFoundError,
    "conflict": ConflictError,
    "no_result": NoResultError,
    "limit": LimitError,
}


def code_of(error: Exception) -> str:
    """Empty for any other error."""
    return next((code for code, kind in BY_CODE.items() if isinstance(error, kind)), "")
