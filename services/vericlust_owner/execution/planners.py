"""Runs a job's plan a step at a time, in this process or in one of its own."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from vericlust_common.child_process import ChildProcess, Pipe
from vericlust_common.kinds import PlanContext, find_kind
from vericlust_common.plans import Done, Step
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.storage import DiskStore
from vericlust_owner.scheduling.decisions import Reply


class Planner(Protocol):
    """Holds a plan's state between its steps. Its methods raise what the plan raises."""

    def start(self, kind: str, job: Payload, context: PlanContext) -> Step | Done: ...

    def advance(self, reply: Reply) -> Step | Done: ...

    def close(self) -> None:
        """Safe from any thread, also during a step."""


class LocalPlanner:
    """Runs the plan's generator on the calling thread."""

    def start(self, kind: str, job: Payload, context: PlanContext) -> Step | Done:
        self._plan = find_kind(kind).owner.plan(job, context)
        return self.advance(None)

    def advance(self, reply: Reply) -> Step | Done:
        try:
            return self._plan.send(reply)
        except StopIteration as end:
            done: Done = end.value
            return done

    def close(self) -> None:
        pass


class IsolatedPlanner:
    """Runs the plan in a child process, which ends with it. Large arrays cross as files."""

    def __init__(self, scratch: DiskStore) -> None:
        self._scratch = scratch
        self._child = ChildProcess(_serve_plan)
        self._stepping = threading.Lock()

    def start(self, kind: str, job: Payload, context: PlanContext) -> Step | Done:
        self._child.send(self._scratch.path)
        return self._exchange([kind, job, context])

    def advance(self, reply: Reply) -> Step | Done:
        return self._exchange(reply)

    def close(self) -> None:
        self._child.kill()
        threading.Thread(target=self._clean_up).start()

    def _clean_up(self) -> None:
        with self._stepping:
            self._child.close()
            self._scratch.keep_only()

    def _exchange(self, message: object) -> Step | Done:
        with self._stepping:
            self._child.send(_swap_payloads(message, self._scratch))
            step: Step | Done = _swap_payloads(self._child.receive(), self._scratch)
            return step


def _serve_plan(pipe: Pipe) -> None:
    path: Path = pipe.receive()
    scratch, planner = DiskStore(path, durable=False), LocalPlanner()
    step = planner.start(*_swap_payloads(pipe.receive(), scratch))
    while True:
        pipe.send(_swap_payloads(step, scratch))
        step = planner.advance(_swap_payloads(pipe.receive(), scratch))


def _swap_payloads(value: Any, scratch: DiskStore) -> Any:
    """Save each payload in a step or reply to the scratch folder, or load each that was saved."""
    if isinstance(value, Payload):
        return scratch.save(value)
    if isinstance(value, WirePayload):
        return scratch.load(value)
    if isinstance(value, list):
        return [_swap_payloads(each, scratch) for each in value]
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_swap_payloads(each, scratch) for each in value)
    if hasattr(value, "__dataclass_fields__"):
        fields = {name: _swap_payloads(each, scratch) for name, each in vars(value).items()}
        return replace(value, **fields)
    return value
