"""Seeded sweeps over data, cheats and checks, run in process on the services' own code."""

from vericlust_drills.experiments.grids import Grid, read_grid
from vericlust_drills.experiments.sweeping import sweep, write_results

__all__ = ["Grid", "read_grid", "sweep", "write_results"]
