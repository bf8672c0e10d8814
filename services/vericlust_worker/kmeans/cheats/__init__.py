"""Dishonest ways to answer a k-means task, for drills and experiments.

Each covers its tracks as far as its purpose allows: every move that it reports brings a row
nearer, and its centers and its iteration count are those that its moves lead to.
"""

from collections.abc import Callable

from vericlust_common.protocol.payloads import Payload
from vericlust_worker.kmeans.cheats import lazy, lying, starts, tampering

CHEATS: dict[str, Callable[..., Payload]] = {
    "stop-early": lazy.stop_early,
    "subsample": lazy.subsample,
    "find-traps": lazy.find_traps,
    "fake-steps": lazy.fake_steps,
    "skip-iteration": lazy.skip_iteration,
    "skip-shard": lazy.skip_shard,
    "fake-starts": starts.fake_starts,
    "ignore-start": starts.ignore_start,
    "flip-labels": tampering.flip_labels,
    "few-labels": tampering.few_labels,
    "forge-centers": tampering.forge_centers,
    "collapse": tampering.collapse,
    "toggle": lying.toggle,
    "inflate-iterations": lying.inflate_iterations,
    "deny-convergence": lying.deny_convergence,
}
