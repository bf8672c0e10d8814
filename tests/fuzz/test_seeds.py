"""Keeps the fuzzing targets in working order, without the fuzzer."""

from importlib import import_module

import pytest

from vericlust_common.errors import VericlustError


@pytest.mark.parametrize("name", ["wire", "receipts", "settings", "text"])
def test_a_target_takes_its_seeds_and_refuses_garbage(name, tmp_path):
    target = import_module(f"tests.fuzz.{name}")
    seeds = target.seeds()
    for seed in seeds:
        target.parse(seed, tmp_path)
    with pytest.raises(VericlustError):
        target.parse(seeds[0][:1] + b"\xff", tmp_path)
