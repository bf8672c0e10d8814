"""Errors keep the parameters that they name, so each interface can write them in its own way."""

import pickle

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol.client_messages import Refusal

VALUES = st.none() | st.just(True) | st.integers(0, 2**32) | st.floats(0, 1e9) | st.text()
PARTS = st.lists(st.text() | st.builds(Advice, st.text(), VALUES), min_size=1)


@pytest.mark.parametrize(
    ("advice", "python", "option"),
    [
        (Advice("bandwidth", 2.0), "bandwidth=2", "--bandwidth 2"),
        (Advice("bandwidth", 1.5e-7), "bandwidth=1.5e-07", "--bandwidth 1.5e-07"),
        (Advice("n_init", 1), "n_init=1", "--n-init 1"),
        (Advice("kernel", "paper"), "kernel='paper'", "--kernel paper"),
        (Advice("assisted", True), "assisted=True", "--assisted"),
        (Advice("components"), "components", "--components"),
    ],
)
def test_advice_is_written_for_python_and_for_the_command_line(advice, python, option):
    error = InputError("use ", advice, " instead")
    assert (str(error), error.with_options) == (f"use {python} instead", f"use {option} instead")


def test_text_that_only_looks_like_an_option_is_left_alone():
    error = InputError("column '--seed 3' and seed=4; use ", Advice("seed", 4))
    assert str(error) == "column '--seed 3' and seed=4; use seed=4"
    assert error.with_options == "column '--seed 3' and seed=4; use --seed 4"


@given(PARTS)
def test_an_error_is_the_same_after_a_pickle_and_after_the_wire(parts):
    error = InputError(*parts)
    sent = Refusal(cause="input", message=error.with_options, parts=error.parts)
    got = msgspec.msgpack.decode(msgspec.msgpack.encode(sent), type=Refusal)
    for copy in pickle.loads(pickle.dumps(error)), InputError(*got.parts or [got.message]):
        assert (str(copy), copy.with_options) == (str(error), error.with_options)
        assert copy.advice == error.advice


def test_a_refusal_without_advice_has_only_the_fields_of_the_first_release():
    refusal = Refusal(cause="input", message="no", parts=InputError("no").parts)
    assert msgspec.to_builtins(refusal) == {"type": "refusal", "cause": "input", "message": "no"}
