"""The lines of an experiment's table."""

from typing import Any

from scipy.stats import binomtest

Record = dict[str, Any]
"""One line of an experiment's CSV file, as the command's JSON output has it under `records`."""


def rate(rejected: int, trials: int) -> Record:
    """The share of trials that were rejected, with Wilson's 95% interval."""
    shares: Record = dict.fromkeys(["rate", "rate_low", "rate_high"])
    if trials:
        interval = binomtest(rejected, trials).proportion_ci(method="wilson")
        values = (rejected / trials, *interval)
        shares = {name: round(float(each), 5) for name, each in zip(shares, values, strict=True)}
    return {"trials": trials, "rejected": rejected, **shares}
