"""Says what is wrong with a deployment, for the banner of the overview."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from vericlust.wording import counted, listed
from vericlust_common.protocol.monitoring import Overview
from vericlust_common.protocol.records import PoolState

_NAMED_POOLS = 4


class Problem(NamedTuple):
    """Something that stops jobs ("bad") or deserves a look ("warn"), and where to look."""

    tone: Literal["bad", "warn"]
    text: str
    link: str = ""


def problems(seen: Overview) -> list[Problem]:
    """The gravest first. None means that the deployment is healthy."""
    return [*_stoppages(seen), *_warnings(seen)]


def _stoppages(seen: Overview) -> Iterator[Problem]:
    if seen.paused:
        yield Problem("bad", "Redis is away or full, so no work goes out.")
    if seen.disk_full:
        yield Problem("bad", "The owner's disk is full, so it takes no new jobs.")
    if not seen.verifiers:
        yield Problem("bad", "No verifier is running, so no result can be checked.")
    if seen.pools and all(pool.state is not PoolState.ACTIVE for pool in seen.pools):
        yield Problem("bad", "Every pool is out of service.", "/pools")
    if stuck := sum(each.jobs for each in seen.waiting_groups if each.why.cause == "no_pool"):
        yield Problem("bad", f"No pool can take {counted(stuck, 'waiting job')}.", "#waiting")


def _warnings(seen: Overview) -> Iterator[Problem]:
    active = [pool for pool in seen.pools if pool.state is PoolState.ACTIVE]
    if active and not seen.workers:
        yield Problem("warn", "No pool in service has a worker.", "/pools")
    groups = {
        "{} {be} quarantined.": [e for e in seen.pools if e.state is PoolState.QUARANTINED],
        "{} {be} resting after repeated losses.": [each for each in active if each.resting],
        "{} {have} workers that are too old to get work.": [e for e in active if e.too_old],
    }
    for text, pools in groups.items():
        names = listed([each.pool for each in pools], _NAMED_POOLS)
        if len(pools) == 1:
            said = text.format(f"The pool {names}", be="is", have="has")
            yield Problem("warn", said, f"/pools/{names}")
        elif pools:
            yield Problem(
                "warn", text.format(f"The pools {names}", be="are", have="have"), "/pools"
            )
    if seen.failed_lately:
        text = f"{counted(seen.failed_lately, 'job')} failed in the last 5 minutes."
        yield Problem("warn", text, "/jobs?state=failed")
