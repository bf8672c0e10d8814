"""Runs scenarios as real drills and as simulations, and prints the table of docs/simulation.md.

    python -m benchmarks.simulation [NAME|FILE.toml]...

The costs are measured first, apart from the drills, and are kept in build/simulation/costs.json.
"""

import sys
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from vericlust.wording import duration
from vericlust_drills import simulation
from vericlust_drills.drills import catalog
from vericlust_drills.drills.measures import measure
from vericlust_drills.drills.runner import run_scenarios

OUT = Path("build/simulation")
SHIPPED = ["worker-killed", "owner-killed", "constant-preemption", "stop-early"]
OWN = sorted(map(str, Path(__file__).with_name("simulated").glob("*.toml")))
SEEDS = 9


def main(names):
    costs = simulation.CostBook(OUT / "costs.json", lambda subject: print("Measuring", subject))
    scenarios = [simulation.find(name) for name in names]
    for scenario in scenarios:
        costs.assumptions(scenario)
    records = run_scenarios([catalog.find(name) for name in names], OUT)
    for scenario, record in zip(scenarios, records, strict=True):
        seeded = (replace(scenario, seed=scenario.seed + each) for each in range(SEEDS))
        runs = [measure(simulation.simulate(each, costs)) for each in seeded]
        cells = [f"`{scenario.name}`"]
        for figure in ("completion", "latency_median"):
            real = getattr(measure(record), figure)
            simulated = median(getattr(run, figure) for run in runs)
            cells += [duration(real), duration(simulated), f"{simulated / real - 1:+.0%}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SHIPPED + OWN)
