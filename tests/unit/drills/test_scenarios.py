import json
import typing

import numpy as np
import pytest

from vericlust.cli import main
from vericlust_common.kinds import find_kind
from vericlust_common.protocol.events import Event
from vericlust_drills.cli import drill
from vericlust_drills.drills import catalog, network, requirements
from vericlust_drills.drills.scenario import Batch, FaultAction, Pool, Scenario
from vericlust_drills.drills.workload import make_exercise
from vericlust_worker.fault_injection import Faults
from vericlust_worker.kmeans import CHEATS

POOL, JOBS = '[[pools]]\nname = "a"\n', "[[jobs]]\n"
VALID = POOL + JOBS
FAULT = VALID + "[[faults]]\n"
HOSTS = "separate_hosts = true\n"
ROWS = "x,y,name\n" + "".join(f"{each % 7},{each * each % 11}.5,n{each}\n" for each in range(30))


def test_the_shipped_scenarios_use_every_fault_and_every_k_means_cheat():
    scenarios = [each for each in catalog.shipped() if each.in_all]
    habits = {habit for each in scenarios for pool in each.pools for habit in pool.habits}
    # A drill's jobs have one start.
    assert habits >= {*CHEATS, *Faults().by_name()} - {"fake-starts"}
    actions = {fault.do for each in scenarios for fault in each.faults}
    assert actions == set(typing.get_args(FaultAction))


@pytest.mark.parametrize("kind", ["meanshift", "study"])
def test_each_encrypted_cheat_has_a_pool_of_its_own_in_a_shipped_scenario(kind):
    alone = {
        pool.cheats[0]
        for each in catalog.shipped()
        if each.in_all and {batch.spec.__struct_config__.tag for batch in each.jobs} == {kind}
        for pool in each.pools
        if len(pool.cheats) == 1
    }
    assert alone >= set(find_kind(kind).worker.CHEATS)


def test_the_list_sets_apart_what_all_does_not_run(capsys):
    assert main(["drill", "--list", "--json"]) == 0
    scenarios = json.loads(capsys.readouterr().out)["scenarios"]
    apart = {each["name"] for each in scenarios if not each["in_all"]}
    assert apart == {"soak", "soak-calm", "soak-hosts", "traps-outwitted"}
    assert all(each["description"] for each in scenarios)


@pytest.mark.parametrize(
    ("pool", "worker", "heeded_by"),
    [
        ("", "", "a a-1 a-2 b verifier-1"),
        ("a", "", "a a-1 a-2 verifier-1"),
        ("a", "a-2", "a a-2"),
        ("b", "verifier-1", "b verifier-1"),
    ],
)
def test_a_fault_ignores_events_that_name_another_pool_or_worker(pool, worker, heeded_by):
    scenario = Scenario(pools=[Pool(name="a", workers=2), Pool(name="b")], jobs=[Batch()])
    event = Event(action="any", pool=pool, worker=worker)
    targets = ["a", "a-1", "a-2", "b", "verifier-1", "redis"]
    heeding = [target for target in targets if scenario.concerns(target, event)]
    assert heeding == [*heeded_by.split(), "redis"]


def test_without_an_s3_server_its_drill_is_refused_by_name_and_skipped_by_all(
    monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(requirements, "find_minio", lambda: None)
    assert main(["drill", "traps", "lost-store", "--out", str(tmp_path)]) == 2
    assert "lost-store needs the S3 server MinIO" in " ".join(capsys.readouterr().err.split())

    ran = []
    monkeypatch.setattr(drill, "_run", lambda scenarios, *_, **__: ran.extend(scenarios) or [])
    assert main(["drill", "--all", "--json"]) == 0
    output = capsys.readouterr()
    assert "lost-store" in json.loads(output.out)["skipped"]
    assert "skipped lost-store: it needs the S3 server MinIO" in output.err
    assert ran
    assert not any(each.store for each in ran)


def test_without_namespaces_their_drill_is_refused_by_name_and_skipped_by_all(
    monkeypatch, capsys, tmp_path
):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(network, "_libc", refuse)
    monkeypatch.setattr(requirements, "why_no_namespaces", network.why_no_namespaces.__wrapped__)
    assert main(["drill", "partitions", "--out", str(tmp_path)]) == 2
    assert "partitions needs network namespaces" in capsys.readouterr().err

    monkeypatch.setattr(drill, "_run", lambda *_, **__: [])
    assert main(["drill", "--all", "--json"]) == 0
    assert "partitions" in json.loads(capsys.readouterr().out)["skipped"]


def test_data_beside_the_scenario_gives_its_jobs_their_rows(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    sampled = JOBS + 'data = { path = "rows.csv", columns = ["y"] }\nrows = 12\n'
    (tmp_path / "own.toml").write_text(VALID + 'data = "rows.csv"\n' + sampled)
    batches = catalog.find(str(tmp_path / "own.toml")).jobs
    whole, part = (make_exercise(each, np.random.default_rng(0)).job for each in batches)
    assert whole.rows.tolist() == [[each % 7, each * each % 11 + 0.5] for each in range(30)]
    assert len(np.unique(whole.start, axis=0)) == 8
    assert part.rows.shape == (12, 1)
    assert set(part.rows[:, 0]) <= set(whole.rows[:, 1])


def test_a_module_named_like_a_harmless_fault_still_makes_its_pool_a_cheat(tmp_path):
    (tmp_path / "slow.py").write_text("def lie(task, rng): ...")
    (tmp_path / "own.toml").write_text(POOL + 'cheats = ["slow:lie"]\n' + JOBS)
    assert not catalog.find(str(tmp_path / "own.toml")).honest_pools


def test_a_file_saved_on_windows_is_read_and_named_after_itself(tmp_path):
    path = tmp_path / "My Drill.TOML"
    path.write_text(VALID, encoding="utf-8-sig", newline="\r\n")
    assert catalog.find(str(path)).name == "My Drill"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "`pools`"),
        ("pools = [", "is not a drill's scenario"),
        ("format = 2\n" + VALID, "format"),
        ('name = "../up"\n' + VALID, "$.name"),
        (VALID + 'rows = 10_000_000\nspec = { kind = "kmeans", k = 9 }', "rows times k"),
        ("time_limit = nan\n" + VALID, "time_limit"),
        (POOL + "worker = 2\n" + JOBS, "unknown key 'worker' in pools[0]; did you mean `workers`?"),
        ("Time-Limit = 5\n" + VALID, "at the top; did you mean `time_limit`?"),
        (VALID + "[owner]\nlease_second = 3", "in owner; did you mean `lease_seconds`?"),
        (VALID + 'spec = { kind = "kmeans", k = 2, shard = 2 }', "did you mean `shards`?"),
        (VALID + 'spec = { kind = "k-means" }', "Did you mean `kmeans`?"),
        (VALID + 'options = { priority = "hihg" }', "Did you mean `high`?"),
        (VALID + 'data = { path = "x.csv", scales = "log" }', "did you mean `scale`?"),
        (VALID + "[[expect.events]]\natleast = 1", "expect.events[0]; did you mean `at_least`?"),
        (VALID + "verifiers = 2", "it belongs at the top"),
        ('data = "x.csv"\n' + VALID, "it belongs in jobs"),
        (VALID + "zzz = 1", "the keys are count,"),
        (VALID + 'data = "absent.csv"', "absent.csv"),
        (VALID + 'data = "rows.csv"\nrows = 31', "has only 30"),
        (VALID + 'data = "rows.csv"\ncolumns = 1', "choose columns"),
        (VALID + 'data = "rows.csv"\nforbidden = ["a"]', "no pool can be `forbidden`"),
        (VALID + 'data = "rows.csv"\nspec = { kind = "meanshift" }', "only k-means on `data`"),
        (VALID + 'spec = { kind = "kmeans", k = 2, metric = "cosine" }', "only Euclidean"),
        (VALID + 'count = 101\nspec = { kind = "study" }', "at most 100 questions"),
        (VALID + 'rows = 50\nspec = { kind = "study" }', "each site needs 2,000 to 8,192 rows"),
        (VALID + 'options = { deadline = 5 }\nspec = { kind = "study" }', "only `options`"),
        (POOL + 'cheats = ["broken:cheat"]\n' + JOBS, "SyntaxError"),
        (FAULT + 'do = "partition"\ntarget = "a"', "needs `separate_hosts = true`"),
        (HOSTS + FAULT + 'do = "cut"\ntarget = "a"', "separate hosts use TLS"),
        (HOSTS + "store = true\n" + VALID, "out of separate hosts' reach"),
        (POOL + 'cheats = ["lazy"]\n' + JOBS, "there is no cheat 'lazy'"),
        (POOL + "workers = 64\n" + JOBS, "at most 64"),
        (POOL + "workers = 0\n" + JOBS, "no pool ever has a worker"),
        (POOL + VALID, "'a' names two pools"),
        (VALID.replace('"a"', '"redis"'), "cannot be named 'redis'"),
        (VALID.replace('"a"', '"../a"'), "pools[0].name"),
        (VALID + "rows = 1_000_000_000", "at most 50,000,000 values"),
        (VALID + 'spec = { kind = "kmeans", k = 5000 }', "only 2,000 rows"),
        (VALID + 'spec = { kind = "kmeans", k = 2, check = "replay", shards = 2 }', "into shards"),
        (VALID + 'spec = { kind = "kmeans", k = 2, algorithm = "kmedians" }', "only means"),
        (VALID + '[owner]\nstore = "s3://mine"', "starts its own store"),
        (FAULT + 'do = "kill"\ntarget = "store"', "only with `store = true`"),
        ("store = true\n" + VALID.replace('"a"', '"store"'), "cannot be named 'store'"),
        (FAULT + 'do = "melt"\ntarget = "a"', "'melt'"),
        (FAULT + 'do = "kill"\ntarget = "b"', "its targets are redis, owner, verifier, a, a-1"),
        (FAULT + 'do = "wipe"\ntarget = "a"', "its targets are redis"),
        (FAULT + 'do = "kill"\ntarget = "a"\non = "task.begun"', "task.started"),
        (FAULT + 'do = "kill"\ntarget = "a"\nevery = 5', "needs `for` or `until`"),
        (FAULT + 'do = "kill"\ntarget = "a"\nshare = 0.5', "`share`"),
        (FAULT + 'do = "kill"\ntarget = "a"\nafter_previous = true', "no previous"),
        (VALID + '[[expect.events]]\naction = "job.failed"\npool = "b"', "not a pool"),
    ],
)
def test_a_bad_scenario_gets_one_message_that_names_the_cause(text, cause, tmp_path, capsys):
    (tmp_path / "bad.toml").write_text(text)
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "broken.py").write_text("def cheat(")
    assert main(["drill", str(tmp_path / "bad.toml"), "--out", str(tmp_path / "out")]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "bad.toml" in message
    assert cause in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a scenario"),
        (["soak", "--all"], "name a scenario"),
        (["worker-kiled"], "did you mean worker-killed?"),
        (["absent.toml"], "cannot read absent.toml"),
        (["traps", "TRAPS"], "the same name"),
        (["traps", "--out", __file__], "not a folder"),
    ],
)
def test_bad_usage_names_the_cause(arguments, cause, capsys):
    assert main(["drill", *arguments]) == 2
    assert cause in capsys.readouterr().err
