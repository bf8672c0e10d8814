"""How a worker treats its tasks: honestly, unless its own settings say otherwise."""

import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Kind
from vericlust_common.protocol.messages import Order
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.mischief import Mischief

Cheat = Callable[..., Payload]


@dataclass(frozen=True)
class _Choice:
    cheat: Cheat
    kind: Kind | None = None
    """None for a cheat that serves every kind."""
    wraps_honest: bool = False


class Behaviour:
    """Cheats on a share of its tasks, each time in one of the ways that suit the task's kind.

    A cheat is written `name`, or `name:option=value,...`. `module:function` names one of your
    own, which is called as `function(task, rng, **options)`.
    """

    def __init__(self, cheats: Sequence[str] = (), probability: float = 1.0, seed: int = 0) -> None:
        if not 0 <= probability <= 1:
            raise InputError(f"the probability of cheating must be from 0 to 1, not {probability}")
        if seed < 0:
            raise InputError(f"the seed for cheating must not be negative, not {seed}")
        mischief = Mischief()
        self._choices = [_parse(text, mischief) for text in cheats]
        self._probability = probability
        self._seed = seed
        self._rng: np.random.Generator | None = None

    def compute(self, kind: Kind, task: Payload, threads: int = 1) -> Payload:
        honest: Callable[[], Payload] = partial(_package(kind).compute, task, threads)
        choices = [choice for choice in self._choices if choice.kind in (kind, None)]
        if not choices:
            return honest()
        rng = self._rng = self._rng or np.random.default_rng(self._seed)
        if rng.random() >= self._probability:
            return honest()
        choice = choices[rng.integers(len(choices))]
        return choice.cheat(task, honest if choice.wraps_honest else rng)

    def handle(self, order: Order, task: Payload, threads: int) -> Payload:
        return self.compute(order.kind, task, threads)


def _package(kind: Kind) -> Any:
    return import_module(f"vericlust_worker.{kind}")


def _parse(text: str, mischief: Mischief) -> _Choice:
    name, _, options = text.rpartition(":") if "=" in text else (text, "", "")
    found = _find(name or text, mischief)
    bound = partial(found.cheat, **_parse_options(name, found.cheat, options))
    return _Choice(bound, found.kind, found.wraps_honest)


def _find(name: str, mischief: Mischief) -> _Choice:
    if ":" in name:
        try:
            inspect.signature(cheat := resolve_name(name))
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot load the cheat {name!r} ({error}); "
                "write name:option=value, or module:function for a module on PYTHONPATH"
            ) from error
        return _Choice(cheat)
    known = {key: _Choice(cheat, wraps_honest=True) for key, cheat in mischief.by_name().items()}
    for kind in typing.get_args(Kind):
        if name.lower() not in known:
            known |= {key: _Choice(cheat, kind) for key, cheat in _package(kind).CHEATS.items()}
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
