"""A task or a check in a slot: it spends its time, and sends what the real one sends."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.messages import Heartbeat, TaskFailure, TaskResult
from vericlust_common.protocol.payloads import INLINE_BLOB_BYTES, WirePayload
from vericlust_common.protocol.verdicts import Verdict
from vericlust_drills.simulation.model.conduct import HONEST, choose_treatment
from vericlust_drills.simulation.model.host import Activity, Host
from vericlust_drills.simulation.model.jobs import Honesty, Reached, Work
from vericlust_owner.scheduling.decisions import SendTask
from vericlust_owner.scheduling.stimuli import ResultReceived

# The real runtime's timers.
FIRST_HEARTBEAT_SECONDS, REAPING_SECONDS, RETRY_SECONDS = 0.03, 0.25, 0.5
REPORT_SECONDS, DRAINING_REPORT_SECONDS, REPORT_SECONDS_PER_VALUE = 1.0, 0.1, 4e-8
_THROTTLE_SECONDS = 1.0
_NO_ARRAYS = WirePayload(b"", {})


def _checked(accepted: bool, statement: str) -> tuple[Verdict, CheckOutput]:
    finding = Finding(accepted=accepted, check="simulated", statement=statement)
    verdict = Verdict(job="", attempt=0, pool="", finding=finding, checked={}, claim_sha256="")
    return verdict, CheckOutput(finding)


_ACCEPTED = _checked(True, "The check passed.")
_REJECTED = _checked(False, "The check found a cheat.")


class Task(Activity):
    """It starts as it is made, and calls `on_end` when its slot is free again."""

    def __init__(self, sent: SendTask, host: Host, on_end: Callable[[Task], None]) -> None:
        site, pool, work = host.site, host.site.pool, cast(Work, sent.payload)
        self.began = now = site.clock.now
        self._host, self._lease, self._work, self._on_end = host, sent.lease, work, on_end
        self._passes_done = work.passes.start
        self._parts = self._heartbeats = 0
        self._treatment = HONEST
        if pool and pool.cheats:
            self._treatment = choose_treatment(pool, work.job.shape, site.rng)
            if self._treatment.honesty:
                site.tally.note_cheat(pool.name, now)
        if pool and work.job.entry.forbidden:
            work.job.entry.reached[pool.name] = work.job.shape.rows.size
        # The owner's time runs ahead of the clock while it sends a task.
        delay = site.costs.task_delay + max(0.0, site.owner.loop.now - now)
        self._since = now + delay
        self._start(delay)

    def _start(self, delay: float) -> None:
        host, seconds = self._host, delay + self._treatment.pause
        if host.warm_slots:
            host.warm_slots -= 1
        else:
            seconds += host.site.costs.warm_up
        if self._treatment.crashes:
            host.after(delay + REAPING_SECONDS / 2, Task._crash, self)
            return
        seconds += self._download() + self._compute()
        if seconds > delay + FIRST_HEARTBEAT_SECONDS:
            host.after(delay + FIRST_HEARTBEAT_SECONDS, Task._beat, self)
        if seconds < math.inf:
            host.after(seconds, Task._upload, self)

    def _download(self) -> float:
        host, work = self._host, self._work
        size = work.other_bytes if work.other_bytes > INLINE_BLOB_BYTES else 0
        if work.cache_key not in host.cache and work.shard_bytes > INLINE_BLOB_BYTES:
            size += work.shard_bytes
            if work.cache_key:
                host.cache.add(work.cache_key)
        if not size:
            return 0.0
        link = host.site.link
        throttled = bool(link.harms) and link.suffers("throttle")
        return host.transfer(size) + _THROTTLE_SECONDS * throttled

    def _compute(self) -> float:
        """Do the passes of the next part, and return their time."""
        site, work, treatment = self._host.site, self._work, self._treatment
        seconds = work.seconds * treatment.effort / site.hardware.speed
        passes = work.passes.stop - self._passes_done
        # Only an honest run reports as it goes.
        if passes > 1 and seconds and site.pool and not treatment.honesty:
            passes = min(passes, math.ceil(self._report_interval() / seconds))
        self._passes_done += passes
        return passes * seconds

    def _report_interval(self) -> float:
        if self._host.draining:
            return DRAINING_REPORT_SECONDS
        if self._work.passes.start:  # It has been resumed.
            return REPORT_SECONDS / 2
        return max(REPORT_SECONDS, REPORT_SECONDS_PER_VALUE * self._work.job.shape.rows.size)

    def _upload(self) -> None:
        host, work = self._host, self._work
        if self._passes_done == work.passes.stop and work.result_bytes > INLINE_BLOB_BYTES:
            host.after(host.transfer(work.result_bytes), Task._report, self)
        else:
            self._report()

    def _report(self) -> None:
        host, site = self._host, self._host.site
        final = self._passes_done == self._work.passes.stop
        result = TaskResult(
            lease=self._lease,
            worker=host.name,
            payload=_NO_ARRAYS,
            seconds=max(0.0, site.clock.now - self._since),
            part=self._parts,
            final=final,
        )
        reached: Any = Reached(self._passes_done, self._treatment.honesty)
        checked = None
        if not site.pool:
            checked = _REJECTED if self._work.honesty is Honesty.CAUGHT else _ACCEPTED
        received = ResultReceived(host.login, result, reached, checked)
        if not host.post((site.owner.take_result, received)):
            host.after(RETRY_SECONDS, Task._report, self)
        elif final:
            host.warm_slots += 1
            self._on_end(self)
        else:
            self._parts, self._since = self._parts + 1, site.clock.now
            host.after(self._compute(), Task._upload, self)

    def _beat(self) -> None:
        host, site = self._host, self._host.site
        if not (host.connected and site.broker.writable):
            host.after(RETRY_SECONDS, Task._beat, self)
            return
        if site.owner.loop.running:
            self._heartbeats += 1
            host.tell(Heartbeat(lease=self._lease, worker=host.name, count=self._heartbeats))
        if self._lease in site.broker.leases:
            host.after(site.heartbeat_seconds, Task._beat, self)
        else:
            self._on_end(self)  # It was withdrawn, so its process ends itself.

    def _crash(self) -> None:
        error = "Worker exited prematurely: signal 9 (SIGKILL)"
        self._host.tell(TaskFailure(lease=self._lease, worker=self._host.name, error=error))
        self._on_end(self)
