"""Scenarios in which nothing but computing takes time, so that their figures can be worked out."""

from vericlust_drills.simulation import Summary, from_document, simulate

FREE = {
    **dict.fromkeys(["owner_job", "owner_small_job", "owner_task", "owner_message"], 0),
    **dict.fromkeys(["task_delay", "transfer_delay", "startup", "warm_up"], 0),
    "bandwidth": 10**6,
}


def jobs(count=1, compute=1.0, check=0.0, passes=1, caught=1, spec=None, **keys):
    costs = {"compute": compute, "check": check, "passes": passes, "caught": caught}
    spec = {"kind": "kmeans", "k": 8, **(spec or {})}
    return [{"count": count, "at_once": count, "costs": costs, "spec": spec, **keys}]


def document(costs=None, **keys):
    usual = {"name": "paper", "time_limit": 10_000, "pools": [{"name": "a"}], "jobs": jobs()}
    return usual | {"costs": FREE | (costs or {})} | keys


def record_of(**keys):
    return simulate(from_document(document(**keys)))


def figures_of(**keys):
    summary = Summary.of(record_of(**keys))
    assert not summary.failures
    return summary.figures
