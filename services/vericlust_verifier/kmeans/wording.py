"""Phrases that several checks put into their findings."""

from vericlust_common.kmeans.lloyd import Run

LOCAL_OPTIMUM = "A local optimum need not be the best one."


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def ending(run: Run) -> str:
    """What even a run that is right in every step does not show."""
    if run.converged:
        return LOCAL_OPTIMUM
    return f"The run ended at iteration {run.iterations:,}, before it converged."
