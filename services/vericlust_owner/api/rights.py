"""Who may make which request. Whose jobs and datasets it then reaches is up to its route."""

from typing import NamedTuple

from vericlust_common.protocol import access, monitoring, studies, webhooks
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol.keyspace import Role
from vericlust_common.protocol.refusals import ForbiddenError


class Right(NamedTuple):
    """The roles that may make a request, and the tokens that may stand for them."""

    roles: tuple[Role, ...]
    changes: bool = False
    """If so, a read-only token is refused."""
    by_token: bool = True


_EVERY_CLIENT: tuple[Role, ...] = ("operator", "submitter", "viewer")
SEE = Right(_EVERY_CLIENT)
SEE_ALL = Right(("operator", "viewer"))
FETCH = Right(("operator", "submitter"))
CHANGE = Right(("operator", "submitter"), changes=True)
INSPECT = Right(("operator",))
MANAGE = Right(("operator",), changes=True)
# A token that could make another would outlive its own revocation.
HOLD_TOKENS = Right(_EVERY_CLIENT, by_token=False)
DELIVER = Right(("gateway",))

RIGHTS: dict[type, Right] = {
    access.Identify: SEE,
    wire.WatchJob: SEE,
    wire.ListJobs: SEE,
    wire.FindJob: SEE,
    wire.ListDatasets: SEE,
    wire.ListClients: SEE,
    wire.ListUsage: SEE,
    wire.CheckPools: SEE,
    monitoring.GetOverview: SEE,
    monitoring.GetActivity: SEE,
    monitoring.ListWorkers: SEE_ALL,
    wire.ListPools: SEE_ALL,
    wire.Fetch: FETCH,
    wire.FetchPiece: FETCH,
    wire.FetchDataset: FETCH,
    wire.Submit: CHANGE,
    wire.Stage: CHANGE,
    wire.Cancel: CHANGE,
    wire.AddDataset: CHANGE,
    wire.RemoveDataset: CHANGE,
    studies.ListStudies: SEE,
    studies.FindStudy: SEE,
    studies.CreateStudy: CHANGE,
    studies.PrepareContribution: CHANGE,
    studies.Contribute: CHANGE,
    studies.Withdraw: CHANGE,
    studies.Ask: CHANGE,
    studies.RemoveStudy: CHANGE,
    wire.Enroll: MANAGE,
    wire.SetState: MANAGE,
    wire.SetTerms: MANAGE,
    wire.Prune: MANAGE,
    access.AddToken: HOLD_TOKENS,
    access.ListTokens: HOLD_TOKENS,
    access.RevokeToken: HOLD_TOKENS,
    webhooks.ListWebhooks: INSPECT,
    webhooks.AddWebhook: MANAGE,
    webhooks.ChangeWebhook: MANAGE,
    webhooks.PingWebhook: MANAGE,
    webhooks.RemoveWebhook: MANAGE,
    webhooks.TakePosts: DELIVER,
}

_LIMITED_TO = {
    "operator": "only the gateway delivers webhooks",
    "submitter": "this login can only submit and follow its own jobs",
    "viewer": "this login is read-only: it sees jobs and pools, but changes and fetches nothing",
    "gateway": "the gateway's login has no rights of its own; it needs a client's token",
}


def require_right(role: Role, token: access.TokenStatus | None, request: type) -> None:
    """Raises ForbiddenError."""
    right = RIGHTS[request]
    if role not in right.roles:
        raise ForbiddenError(_LIMITED_TO[role])
    if token and not right.by_token:
        raise ForbiddenError("a token cannot manage tokens; use the login's credential file")
    if token and token.read_only and right.changes:
        raise ForbiddenError("this token is read-only")
