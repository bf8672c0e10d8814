"""The costs that a simulation takes from a real stack."""

from msgspec.structs import asdict

from vericlust_drills.simulation import measure_stack


def test_each_cost_of_the_services_is_measured(monkeypatch):
    for name, fewer in {"_JOBS": 16, "_IN_TURN": 3, "_SHARDS": 20, "_LARGE_ROWS": 100_000}.items():
        monkeypatch.setattr(measure_stack, name, fewer)
    costs = measure_stack.measure_overheads()
    assert all(value >= 0 for value in asdict(costs).values())
    assert 0 < costs.owner_message < costs.owner_task < costs.startup
