"""Plans an attempt in a process of its own, which dies with the attempt.

Pyfhel holds the GIL and never returns memory, and an attempt's secret key then exists nowhere
else. Steps cross as msgpack, and their large blobs as files in a scratch folder.
"""

import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

import msgspec

from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.kinds import Check, Context, Done, Finding, Kind, Send, Step
from vericlust_common.protocol.messages import WirePayload
from vericlust_common.protocol.payloads import Payload
from vericlust_owner.attempt import LocalPlanner
from vericlust_owner.store import Folder


class _Call(msgspec.Struct):
    payloads: list[WirePayload] = []
    finding: Finding | None = None
    opening: tuple[Kind, Context] | None = None


class _Return(msgspec.Struct):
    outcome: Literal["send", "check", "done", "malformed", "bad input"]
    payloads: list[WirePayload] = []
    result_bytes: int = 0
    message: str = ""


class IsolatedPlanner:
    def __init__(self, scratch: Folder) -> None:
        self._scratch = scratch
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(scratch.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._connection = Connection(ours.detach())

    def plan(self, kind: Kind, job: Payload, context: Context) -> Step:
        return self._call(_Call([self._scratch.save(job)], opening=(kind, context)))

    def advance(self, reply: Sequence[Payload] | Finding) -> Step:
        if isinstance(reply, Finding):
            return self._call(_Call(finding=reply))
        return self._call(_Call([self._scratch.save(result) for result in reply]))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._scratch.keep_only()

    def _call(self, call: _Call) -> Step:
        try:
            self._connection.send_bytes(msgspec.msgpack.encode(call))
            returned = msgspec.msgpack.decode(self._connection.recv_bytes(), type=_Return)
        except (EOFError, OSError) as error:
            raise UnfinishedError("the owner's planning process died") from error
        payloads = [self._scratch.load(saved) for saved in returned.payloads]
        match returned.outcome:
            case "send":
                return Send(None, payloads, returned.result_bytes)
            case "check":
                return Check(None, payloads[0])
            case "done":
                return Done(payloads[0])
            case "malformed":
                raise MalformedError(returned.message)
            case "bad input":
                raise InputError(returned.message)


def _take_step(planner: LocalPlanner, scratch: Folder, call: _Call) -> _Return:
    payloads = [scratch.load(saved) for saved in call.payloads]
    try:
        if call.opening:
            kind, context = call.opening
            step = planner.plan(kind, payloads[0], context)
        else:
            step = planner.advance(call.finding or payloads)
    except MalformedError as error:
        return _Return("malformed", message=str(error))
    except InputError as error:
        return _Return("bad input", message=str(error))
    match step:
        case Send():
            return _Return("send", [scratch.save(task) for task in step.tasks], step.result_bytes)
        case Check():
            return _Return("check", [scratch.save(step.claim)])
        case Done():
            return _Return("done", [scratch.save(step.result)])


def _serve(connection: Connection, scratch: Folder) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    planner = LocalPlanner()
    try:
        while True:
            call = msgspec.msgpack.decode(connection.recv_bytes(), type=_Call)
            connection.send_bytes(msgspec.msgpack.encode(_take_step(planner, scratch, call)))
    except (EOFError, ConnectionError):
        scratch.keep_only()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), Folder(Path(sys.argv[2]), durable=False))
