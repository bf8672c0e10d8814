"""A worker that was told to cheat, for drills and experiments. An honest one never loads this."""

import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import TaskContext, all_kinds, find_kind
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.fault_injection import HARMLESS, Faults

Cheat = Callable[..., Payload]


@dataclass(frozen=True)
class _Choice:
    cheat: Cheat
    kind: str | None = None
    """None for a cheat that serves every kind."""
    wraps_honest: bool = False
    streams: bool = False
    """It leaves the result alone, so the honest computation may report as it goes."""


class Cheater:
    """Cheats on a share of its tasks, each time in one of the ways that suit the task's kind.

    A cheat is written `name`, or `name:option=value,...`. `module:function` names one of your
    own, which is called as `function(task, rng, **options)`.
    """

    def __init__(self, cheats: Sequence[str] = (), probability: float = 1.0, seed: int = 0) -> None:
        if not 0 <= probability <= 1:
            raise InputError(f"the probability of cheating must be from 0 to 1, not {probability}")
        if seed < 0:
            raise InputError(f"the seed for cheating must not be negative, not {seed}")
        faults = Faults()
        self._choices = [_parse(text, faults) for text in cheats]
        self._probability = probability
        self._rng = np.random.default_rng(seed)

    def __call__(self, message: TaskMessage, task: Payload, context: TaskContext) -> Payload:
        return self.compute(message.kind, task, context)

    def compute(self, kind: str, task: Payload, context: TaskContext | None = None) -> Payload:
        compute, context = find_kind(kind).worker.compute, context or TaskContext()
        choices = [choice for choice in self._choices if choice.kind in (kind, None)]
        if not choices or self._rng.random() >= self._probability:
            return compute(task, context)
        choice = choices[self._rng.integers(len(choices))]
        # A cheat may change any part of the result, so nothing is reported before it returns.
        honest = partial(
            compute, task, context if choice.streams else replace(context, report=None)
        )
        return choice.cheat(task, honest if choice.wraps_honest else self._rng)


def _parse(text: str, faults: Faults) -> _Choice:
    name, _, options = text.rpartition(":") if "=" in text else (text, "", "")
    found = _find(name or text, faults)
    bound = partial(found.cheat, **_parse_options(name, found.cheat, options))
    return _Choice(bound, found.kind, found.wraps_honest, found.streams)


def _find(name: str, faults: Faults) -> _Choice:
    if ":" in name:
        try:
            inspect.signature(cheat := resolve_name(name))
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot load the cheat {name!r} ({error}); "
                "write name:option=value, or module:function for a module on PYTHONPATH"
            ) from error
        return _Choice(cheat)
    known = {
        key: _Choice(cheat, wraps_honest=True, streams=key in HARMLESS)
        for key, cheat in faults.by_name().items()
    }
    for kind in all_kinds().values():
        if name.lower() not in known:
            known |= {key: _Choice(cheat, kind.name) for key, cheat in kind.worker.CHEATS.items()}
    if name.lower() not in known:
        raise InputError(f"there is no cheat {name!r}; choose from {', '.join(sorted(known))}")
    return known[name.lower()]


def _parse_options(name: str, cheat: Cheat, text: str) -> dict[str, Any]:
    accepted = list(inspect.signature(cheat).parameters)[2:]
    types = typing.get_type_hints(cheat, include_extras=True)
    options = {}
    for pair in filter(None, text.split(",")):
        key, _, value = (part.strip() for part in pair.partition("="))
        if key not in accepted:
            listed = ", ".join(accepted) or "none"
            raise InputError(f"the cheat {name!r} has no option {key!r}; it takes {listed}")
        try:
            options[key] = msgspec.convert(value, types.get(key, str), strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{pair!r} does not suit the cheat {name!r}: {error}") from error
    return options
