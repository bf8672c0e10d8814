"""The verifier's side of a study. It has no key, so it repeats each task and compares the bytes."""

from vericlust_common.errors import MalformedError, UnfinishedError
from vericlust_common.kinds import CheckContext
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_common.study.circuit import SumClaim, kernel_sums

_SAME = "The verifier repeated the pool's work on the encrypted rows, and got the very same bytes."
_DIFFERENT = "The verifier repeated the pool's work on the encrypted rows, and got another result."
_CAVEAT = "It cannot tell whether the sites' rows are true."


def check(claim: Payload, context: CheckContext) -> CheckOutput:
    params = claim.params_as(SumClaim)
    try:
        expected = kernel_sums(params.task, claim).manifest.sha256
    except MalformedError as error:  # Nothing that was read came from the pool.
        raise UnfinishedError(f"the task cannot be repeated: {error}") from error
    same = expected == params.result_sha256
    return CheckOutput(
        Finding(
            accepted=same,
            check="repeat",
            statement=_SAME if same else _DIFFERENT,
            caveat=_CAVEAT if same else "",
            figures={"result_sha256": params.result_sha256},
        )
    )
