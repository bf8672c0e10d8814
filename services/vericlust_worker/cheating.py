"""A worker that was told to cheat, for drills and experiments. An honest one never loads this."""

import inspect
import sys
import traceback
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import msgspec
import numpy as np
from redis import RedisError

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.kinds import TaskContext, all_kinds, find_kind
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.fault_injection import HARMLESS, Faults

Cheat = Callable[..., Payload]


class CheatError(Exception):
    """A cheat of the user's own crashed. It is no VericlustError, so the log gets the traceback."""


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

    A cheat is written `name`, or `name:option=value,...`. `module:function` or
    `file.py:function` names one of your own, which is called as `function(task, rng, **options)`.
    """

    def __init__(self, cheats: Sequence[str] = (), probability: float = 1.0, seed: int = 0) -> None:
        if not 0 <= probability <= 1:
            raise InputError(f"the probability of cheating must be from 0 to 1, not {probability}")
        if seed < 0:
            raise InputError(f"the seed for cheating must not be negative, not {seed}")
        faults = Faults()
        self._choices = [choice for text in cheats for choice in _parse(text, faults)]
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


def name_of(text: str) -> str:
    """A cheat without its options. A shipped one is in lower case, and has no colon."""
    name = _split(text)[0]
    return name if ":" in name else name.lower()


def located_in(folder: Path, text: str) -> str:
    """The same cheat with its module given as a file, if the folder has that file."""
    module, colon, _ = name_of(text).rpartition(":")
    file = folder / f"{module.removesuffix('.py')}.py"
    return f"{file}{text.removeprefix(module)}" if colon and file.is_file() else text


def _split(text: str) -> tuple[str, str]:
    name, _, options = text.rpartition(":")
    return (name, options) if name and "=" in options else (text, "")


def _parse(text: str, faults: Faults) -> Iterator[_Choice]:
    name, options = name_of(text), _split(text)[1]
    for found in [_Choice(_load(name))] if ":" in name else _find(name, faults):
        bound = partial(found.cheat, **_parse_options(name, found.cheat, options))
        yield replace(found, cheat=_guarded(name, bound) if ":" in name else bound)


def _load(name: str) -> Cheat:
    module, _, function = name.rpartition(":")
    try:
        cheat: Cheat = (
            getattr(_import_file(module), function)
            if module.endswith(".py")
            else resolve_name(name)
        )
        inspect.signature(cheat).bind_partial("task", "rng")
        typing.get_type_hints(cheat)
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        raise InputError(
            f"cannot load the cheat {name!r} ({type(error).__name__}: {error}); write "
            "name:option=value, or module:function for a function(task, rng) on PYTHONPATH"
        ) from error
    return cheat


def _import_file(path: str) -> ModuleType:
    """Its name is one that no import statement can spell, so it hides no other module."""
    spec = spec_from_file_location(f"cheats in {Path(path).stem}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _guarded(name: str, cheat: partial[Payload]) -> Cheat:
    """Turn a crash into a CheatError that says where in the user's file it happened."""
    shown = Path(name).name

    def call(task: Payload, rng: np.random.Generator) -> Payload:
        try:
            result = cheat(task, rng)
        except (UnfinishedError, RedisError):
            raise  # The task was withdrawn, or its arrays did not arrive.
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            own = [each.lineno for each in frames if each.filename == frames[0].filename]
            line = f" at line {own[-1]}" if own else ""
            raise CheatError(f"{shown} crashed{line}: {type(error).__name__}: {error}") from error
        if not isinstance(result, Payload):
            raise CheatError(f"{shown} returned {type(result).__name__}, and not a Payload")
        return result

    return call


def _find(name: str, faults: Faults) -> list[_Choice]:
    """The shipped cheat of this name, once for each kind that has it."""
    general = faults.by_name()
    if name in general:
        return [_Choice(general[name], wraps_honest=True, streams=name in HARMLESS)]
    kinds = all_kinds().values()
    for encrypted in (False, True):  # The encrypted kinds are slow to import.
        chosen = (kind for kind in kinds if kind.isolated == encrypted)
        cheats = {kind.name: kind.worker.CHEATS.get(name) for kind in chosen}
        if found := [_Choice(cheat, kind) for kind, cheat in cheats.items() if cheat]:
            return found
    known = {*general, *(key for kind in kinds for key in kind.worker.CHEATS)}
    raise InputError(f"there is no cheat {name!r}; choose from {', '.join(sorted(known))}")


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
