"""The parameters that an error names reach a deployment's client, in the client's own spelling."""

import numpy as np
import pytest

from vericlust import InputError, Job, MeanShiftSpec
from vericlust.cli import main

ROWS = np.repeat([[4.0], [8.0]], 4, axis=0)


def test_advice_from_admission_comes_in_pythons_spelling(honest_deployment):
    with pytest.raises(InputError, match=r"^components must be at least 1"):
        honest_deployment[1].submit(Job(MeanShiftSpec(components=0), ROWS))


def test_advice_from_preparing_is_kept_for_python_and_the_command_line(honest_deployment, capsys):
    stack, client = honest_deployment
    job = client.submit(Job(MeanShiftSpec(bandwidth=1e-4), ROWS))
    with pytest.raises(InputError) as caught:
        client.result(job)
    ((parameter, value),) = caught.value.advice
    assert parameter == "bandwidth"
    assert str(caught.value).endswith(f"Use bandwidth={value} or more")
    assert client.status(job).reason.endswith(f"Use --bandwidth {value} or more")
    assert main(["result", job, "--deployment", str(stack.layout.root)]) == 2
    assert f"Use --bandwidth {value} or more" in capsys.readouterr().err
