"""Whether a Redis that others run is fit to use. It needs neither CONFIG nor ACL to tell."""

from collections.abc import Mapping
from typing import Any

from redis import AuthenticationError, Redis
from redis.exceptions import NoPermissionError

from vericlust_common.errors import InputError
from vericlust_common.protocol.endpoint import Endpoint

_LEAST_VERSION = 7


def require_suitable(redis: Redis, endpoint: Endpoint) -> None:
    """Raises InputError, which names the setting, or RedisError."""
    require_login(endpoint)
    info: Any = redis.info()
    if fault := _fault(info):
        raise InputError(f"the Redis at {endpoint.url} {fault}")


def require_login(endpoint: Endpoint) -> None:
    """Refuse a Redis that a pool could use as its default user, simply by not logging in.

    Being denied PING does not make that user harmless: its other rights cannot be listed.
    """
    try:
        with endpoint.connect("", "") as anonymous:
            anonymous.ping()
    except AuthenticationError:
        return
    except NoPermissionError:
        pass
    raise InputError(
        f"the Redis at {endpoint.url} lets anyone in as its `default` user, without a password, "
        "so a pool would not be bound by its own login; give that user a password or turn it off"
    )


def _fault(info: Mapping[str, Any]) -> str | None:
    if int(str(info["redis_version"]).partition(".")[0]) < _LEAST_VERSION:
        return f"has version {info['redis_version']}, and logins need {_LEAST_VERSION} or later"
    if info.get("cluster_enabled"):
        return "is part of a cluster (cluster-enabled yes), and vericlust needs a single server"
    if info.get("role") != "master":
        return "is a replica or a sentinel; name the primary"
    # The volatile policies too would take the arrays in transit, which have an expiry.
    if info["maxmemory"] and info["maxmemory_policy"] != "noeviction":
        return (
            f"evicts keys (maxmemory-policy {info['maxmemory_policy']}), so it could drop tasks "
            "and results; it needs maxmemory-policy noeviction"
        )
    return None
