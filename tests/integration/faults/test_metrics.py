"""Counters are exported as 0 before their first event, so that `increase()` sees that event."""

import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.integration.support import eventually
from vericlust import Client
from vericlust.deployment.creation import any_free_port
from vericlust_common.protocol.records import PoolState


def actions(subjects, verbs):
    return {f"{subject}.{verb}" for subject in subjects.split() for verb in verbs.split()}


POOL_ACTIONS = (
    actions("pool", "quarantined readmitted resting ejected")
    | actions("attempt", "started accepted rejected lost returned interrupted")
    | actions("task check", "started finished lost returned interrupted")
)
OTHER_ACTIONS = actions("job", "submitted waiting accepted rejected failed cancelled") | actions(
    "client", "added ejected"
)


@pytest.fixture(scope="module")
def deployment(redis_only):
    port = any_free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def series(metric, label, **fixed):
        """The value for each `label`, among the samples that have the `fixed` labels."""
        with opener.open(f"http://127.0.0.1:{port}/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        return {
            sample.labels[label]: sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"vericlust_{metric}_total" and fixed.items() <= sample.labels.items()
        }

    with redis_only() as stack, Client(stack.layout.root) as client:
        stack.start_owner("--metrics-port", str(port))
        stack.wait_until_ready()
        yield client, series


def not_at_zero(values, names):
    return sorted(name for name in names if values.get(name) != 0)


def test_the_series_of_jobs_clients_and_dropped_messages_start_at_zero(deployment):
    _, series = deployment
    assert not_at_zero(series("events", "action"), OTHER_ACTIONS) == []
    assert not_at_zero(series("dropped_messages", "login"), ["verifier", "client:operator"]) == []


@pytest.mark.parametrize("pool", ["a", "later"])
def test_a_pools_series_start_at_zero(deployment, tmp_path, pool):
    client, series = deployment
    if pool == "later":
        client.add_pool(pool, tmp_path / "later.toml")
    eventually(lambda: "pool.quarantined" in series("events", "action", pool=pool), seconds=5)
    assert not_at_zero(series("events", "action", pool=pool), POOL_ACTIONS) == []
    assert not_at_zero(series("dropped_messages", "login"), [f"pool:{pool}"]) == []
    client.set_pool_state(pool, PoolState.QUARANTINED)
    eventually(lambda: series("events", "action", pool=pool)["pool.quarantined"] == 1, seconds=5)
