"""Two deployments and a stranger on one server, through cheats, kills and an owner's restart."""

import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from redis.exceptions import NoPermissionError

import vericlust
from vericlust import Client
from vericlust.deployment.creation import Blueprint, create_deployment
from vericlust.deployment.shared_redis import SharedRedis
from vericlust.deployment.stack import Stack
from vericlust_drills.drills.deployment import DrillDeployment
from vericlust_drills.drills.judge import judge
from vericlust_drills.drills.runner import Drill
from vericlust_drills.drills.scenario import Scenario

SCENARIO = """
owner = { lease_seconds = 3, rest_seconds = 1 }
pools = [
    { name = "lazy", cheats = ["stop-early:iterations=3"] },
    { name = "a", cheats = ["slow:seconds=0.5"] },
]
jobs = [{ count = 2, at_once = 2, outlast_faults = true, rows = 20_000 }]
faults = [
    { do = "kill", target = "owner", on = "pool.quarantined", for = 0.1 },
    { do = "kill", target = "a", after_previous = true, on = "task.started", for = 0.1 },
]
"""
# What a deployment without a prefix, or anybody's Celery, would use.
THEIR_KEYS = ("events", "owner:claim", "owner:alive", "pool:a:jobs", "verifier:outbox", "celery")
THEIR_KEYS += ("_kombu.binding.celery", "unacked", "red", "redder:events")
THEIR_USERS = ("owner", "verifier", "pool:a", "client:operator")


def drill(server, folder, url, prefix):
    scenario = msgspec.toml.decode(SCENARIO, type=Scenario)
    shared = SharedRedis.parse(url, prefix)
    create_deployment(
        folder, Blueprint(pools=["lazy", "a"], shared=shared, settings=scenario.owner)
    )
    with Stack(folder) as stack, Client(folder, patience=1) as client:
        if not stack.credential.manages_logins:
            server.apply("\n".join(vericlust.acl(folder).commands))
        deployment = DrillDeployment(scenario, stack, server.admin, {})
        deployment.start()
        record = Drill(scenario, deployment, client).run(threading.Event())
    assert [each for each in judge(record) if not each.held] == []
    assert {"pool.quarantined", "attempt.rejected"} <= {each.action for each in record.events}
    return stack.credential


def the_strangers(server):
    admin = server.admin
    ours = (b"red:", b"blue:")
    keys = {
        key: (admin.dump(key), admin.ttl(key))
        for key in admin.scan_iter()
        if not key.startswith(ours)
    }
    users = [line for line in admin.acl_list() if not line.startswith(("user red:", "user blue:"))]
    return keys, users, admin.config_get()


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_nobody_touches_anothers_keys_users_or_settings(start_server, tmp_path, kind):
    server = start_server(
        *(f"user {name} on >theirs ~app:* +get" for name in THEIR_USERS), kind=kind
    )
    server.admin.mset(dict.fromkeys(THEIR_KEYS, "theirs"))
    before = the_strangers(server)
    with ThreadPoolExecutor() as threads:
        managing = threads.submit(drill, server, tmp_path / "red", server.url, "red")
        denied = threads.submit(drill, server, tmp_path / "blue", server.address, "blue")
    managing, denied = managing.result(), denied.result()

    assert the_strangers(server) == before
    # Redis confines each user to its prefix, and none so much as tried to leave it.
    assert [each for each in server.admin.acl_log(128) if each["reason"] != "auth"] == []
    assert (managing.manages_logins, denied.manages_logins) == (True, False)
    beyond = ["GET events", "SCAN 0", "KEYS *", "CONFIG GET *", "FLUSHALL", "PUBLISH x y"]
    for owner, forbidden in [
        (managing, [*beyond, "GET blue:owner:claim"]),
        (denied, [*beyond, "GET red:owner:claim", "ACL SETUSER x", "ACL DELUSER owner"]),
    ]:
        for command in forbidden:
            with owner.connect() as redis, pytest.raises(NoPermissionError):
                redis.execute_command(*command.split())
