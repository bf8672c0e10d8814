"""The HTTP API, against a real deployment."""

import gzip
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.integration.gateway.support import CUSTOMERS, running_gateway, submit
from tests.paths import ROOT
from vericlust.cli import main

MAX_UPLOAD = 5_000_000


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Jobs on the pool `idle` stay queued."""
    folder = tmp_path_factory.mktemp("gateway") / "cluster"
    with running_gateway(folder, {"a": [], "idle": None}, "--max-upload", "5MB") as served:
        yield served


@pytest.fixture(scope="module")
def operator(served):
    with served.http(served.client.add_token("operator").secret) as http:
        yield http


@pytest.fixture(scope="module")
def operations(served):
    """(method, path) of all that the description has."""
    paths = httpx.get(f"{served.url}/openapi.json", trust_env=False).json()["paths"]
    return [(method, path.removeprefix("/v1")) for path in paths for method in paths[path]]


def filled(path, **values):
    given = {"job": "0" * 16, "name": "a", "file": "labels.csv", "action": "quarantine"}
    return path.format(**given | values)


def events_in(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


def test_the_manuals_commands_go_from_a_csv_to_labels_and_a_valid_receipt(served):
    folder = served.stack.layout.root.parent
    (folder / "customers.csv").write_text(CUSTOMERS)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/http.md").read_text(), re.DOTALL)
    script = "".join(blocks).replace("8390", str(served.port))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (folder / "result/labels.csv").read_text() in done.stdout
    assert "job.accepted" in done.stdout
    assert "annotated.csv" in zipfile.ZipFile(folder / "annotated.zip").namelist()


@pytest.mark.parametrize("format", ["csv", "parquet", "npy"])
def test_every_file_is_what_the_command_line_writes(served, operator, tmp_path, capsys, format):
    job = submit(operator, id="customer", scale="standard")
    archive = operator.get(f"/jobs/{job}/result.zip", params={"format": format, "wait": 100})
    deployment = ["--deployment", str(served.stack.layout.root)]
    assert (
        main(["result", job, *deployment, "--out", str(tmp_path), "--format", format, "--json"])
        == 0
    )
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with zipfile.ZipFile(io.BytesIO(archive.content)) as zipped:
        assert {name: zipped.read(name) for name in zipped.namelist()} == written
    assert {name: operator.get(f"/jobs/{job}/{name}").content for name in written} == written
    assert operator.get(f"/jobs/{job}/summary").json() == json.loads(capsys.readouterr().out)


def test_an_upload_makes_the_job_that_the_command_line_makes(served, operator, tmp_path, capsys):
    """The owner gives an idempotency key's job only for the same rows and parameters."""
    lines = ["id;x;y;w", *(f"r{n};{n % 7},5;{n % 5 or 'none'};{1 + n % 2}" for n in range(60))]
    parts = ["\n".join([lines[0], *half]) for half in (lines[1:31], lines[31:])]
    files = {"one.csv": parts[0], "two.csv": parts[1], "w.csv": "\n".join(["1", "2"] * 30)}
    files["start.csv"] = "x,y\n0,1\n6,4\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    options = {"id": "id", "missing": "median", "na_values": "none", "scale": "robust", "seed": 7}
    response = operator.post(
        "/jobs/kmeans",
        params={"k": 2, **options},
        headers={"Idempotency-Key": "same"},
        files=[
            (field, (name, files[name]))
            for field, name in zip(["data", "data", "weights", "init"], files, strict=True)
        ],
    )
    assert response.json()["read"]["columns"] == ["x", "y"]
    one, two, weights, start = (str(tmp_path / name) for name in files)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--weights", weights, "--init", start, "--idempotency-key", "same", "--detach"]
    assert (
        main(["kmeans", one, two, "-k", "2", *flags, "--deployment", str(served.stack.layout.root)])
        == 0
    )
    assert capsys.readouterr().out.strip() == response.json()["job"]
    again = operator.post(
        "/jobs/kmeans?k=2", headers={"Idempotency-Key": "same"}, content=CUSTOMERS
    )
    assert again.status_code == 409


def test_a_large_body_is_streamed_and_one_over_the_limit_is_refused(operator):
    np.save(saved := io.BytesIO(), np.random.default_rng(0).random((300_000, 2)))
    body = saved.getvalue()
    job = submit(operator, iter([body[:100], body[100:]]), max_iter=1, n_init=1)
    labels = operator.get(f"/jobs/{job}/labels.npy?wait=100")
    assert np.load(io.BytesIO(labels.content)).shape == (300_000,)
    for content in bytes(MAX_UPLOAD + 1), iter([bytes(MAX_UPLOAD), b"0"]):
        assert operator.post("/jobs/kmeans?k=3", content=content).status_code == 413


def test_a_small_body_may_unpack_to_the_limit_and_no_further(operator):
    """The first needs more memory than a small upload gets, so it is read a second time."""
    fits, too_large = (gzip.compress(b"a,b\n" + b"1,2\n" * rows) for rows in (300_000, 1_300_000))
    answer = operator.post("/jobs/kmeans?k=1&pool=idle", content=fits).json()
    assert answer["read"]["rows"] == 300_000
    operator.post(f"/jobs/{answer['job']}/cancel").raise_for_status()
    refusal = operator.post("/jobs/kmeans?k=1", content=too_large)
    assert refusal.status_code == 413
    assert "unpacks to more than the limit of 5,000,000 bytes" in refusal.text


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("PUT", "/datasets/joined", "1,23,45,6", "-d removes its line breaks"),
        ("POST", "/jobs/kmeans?k=1", "customers.csv", "without the @"),
        ("POST", "/pools", '{"name": "b"}', "Content-Type: application/json"),
        ("PUT", "/jobs/kmeans?k=3", CUSTOMERS, "there is no route PUT /v1/jobs/kmeans"),
    ],
)
def test_a_slip_with_curl_is_named(operator, method, path, body, cause):
    as_curl_sends = {"content-type": "application/x-www-form-urlencoded"}
    response = operator.request(method, path, content=body, headers=as_curl_sends)
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("query", "body", "cause"),
    [
        ("k=3", "", "has no data"),
        ("k=3&filename=mine.csv", "a,b\n1,\n2,3\n4,5\n", "mine.csv: "),
        ("k=3&max_itre=2", CUSTOMERS, "for POST /v1/jobs/kmeans; did you mean max_iter?"),
        ("k=auto", CUSTOMERS, "k: it must be one number here"),
        ("seed=1", CUSTOMERS, "the query lacks k"),
        ("k=3&k=4", CUSTOMERS, "k is given twice"),
        ("k=3&encoding=%00", CUSTOMERS, "encoding holds a NUL"),
        ("k=1000", CUSTOMERS, "1,000"),
        ("k=3&pool=nowhere", CUSTOMERS, "no pool named 'nowhere'"),
        ("k=3&dataset=d", CUSTOMERS, "both data and a dataset"),
        ("k=3&dataset=d&scale=log", "", "scale cannot be used with a dataset"),
    ],
)
def test_bad_input_names_its_cause_and_no_folder(operator, query, body, cause):
    response = operator.post(f"/jobs/kmeans?{query}", content=body)
    assert (response.status_code, response.headers["content-type"]) == (
        422,
        "application/problem+json",
    )
    assert cause in response.json()["detail"]
    assert "vericlust-upload" not in response.text


def test_no_option_reaches_a_file_on_the_gateways_machine(operator, tmp_path):
    (local := tmp_path / "local.csv").write_text("balance,visits\n1,1\n2,2\n3,3\n")
    for option in "init", "weights", "data", "part", "weights_part", "init_part", "dataset":
        for value in str(local), f"*/../../../../..{local}":
            response = operator.post(
                "/jobs/kmeans", params={"k": 3, option: value}, content=CUSTOMERS
            )
            assert response.status_code == 422, option
    response = operator.post("/jobs/kmeans", params={"k": 3, "filename": local}, content=CUSTOMERS)
    assert response.json()["read"]["rows"] == 90
    assert local.read_text().count("\n") == 4


def test_jobs_are_paged_waited_for_and_cancelled(served):
    with served.login("pager", max_queued=3) as http:
        jobs = [submit(http, pool="idle") for _ in range(3)]
        assert http.post("/jobs/kmeans?k=3", content=CUSTOMERS).status_code == 429
        first = http.get("/jobs?limit=2").json()
        second = http.get("/jobs", params={"limit": 2, "before": first["next"]}).json()
        assert [each["job"] for each in first["jobs"] + second["jobs"]] == jobs[::-1]
        assert second["next"] is None
        assert http.get(f"/jobs/{jobs[0]}?wait=0.1").json()["waiting"]["cause"] == "no_pool"
        assert http.get(f"/jobs/{jobs[0]}/labels.csv").status_code == 409
        assert {http.post(f"/jobs/{job}/cancel").json()["state"] for job in jobs} == {"cancelled"}


def test_a_stream_has_only_new_events_resumes_and_ends_with_its_token(served):
    with served.login("follower") as http:
        old = submit(http, pool="idle")
        with http.stream("GET", "/events/stream") as stream:
            events = events_in(stream.iter_lines())
            http.post(f"/jobs/{old}/cancel")
            ending = next(each for each in events if each["action"] != "job.waiting")
            assert (ending["action"], ending["job"]) == ("job.cancelled", old)
            before = {"Last-Event-ID": str(ending["number"] - 1)}
            resumed = http.get("/events/stream", params={"job": old}, headers=before)
            assert list(events_in(resumed.iter_lines())) == [ending]
            served.client.revoke_token(http.get("/me").json()["token"])
            assert [each["status"] for each in events] == [401]
        assert http.get("/jobs").status_code == 401


def test_without_a_valid_token_every_route_gives_401(served, operations):
    token = served.client.add_token("operator").secret
    attempts = [{}, {"Authorization": f"Bearer vct_{'0' * 64}"}, {"Cookie": f"token={token}"}]
    with httpx.Client(base_url=served.url, trust_env=False) as http:
        for method, path in operations:
            for headers in attempts:
                assert (
                    http.request(method, f"/v1{filled(path)}", headers=headers).status_code == 401
                )
        assert [http.get(path).status_code for path in ("/healthz", "/other")] == [200, 401]
        assert http.get("/openapi.json", headers={"Host": "other.example"}).status_code == 421
    state = served.stack.layout.root / "state"
    stored = [*state.glob("ledger.sqlite*"), *served.stack.layout.logs.iterdir()]
    assert not any(token.encode() in file.read_bytes() for file in stored)


def test_no_route_shows_or_changes_another_logins_jobs_or_datasets(served, operations):
    with served.login("alice") as alice, served.login("bob") as bob:
        secret = {"name": "confidential", "headers": {"Idempotency-Key": "key"}}
        assert alice.put("/datasets/confidential", content=CUSTOMERS).status_code == 201
        done, waiting = submit(alice, **secret), submit(alice, pool="idle")
        assert alice.get(f"/jobs/{done}?wait=100").json()["state"] == "accepted"

        def answers(job, name):
            """Bob's requests by every route, with what he has named blanked out."""
            asked = [(method, filled(path, job=job, name=name)) for method, path in operations]
            asked += [("get", f"/{path}?job={job}") for path in ("events", "events/stream")]
            asked += [("get", f"/jobs?before={job}"), ("get", "/jobs?idempotency_key=key")]
            asked += [("post", f"/jobs/kmeans?k=3&dataset={name}")]
            asked += [("post", f"/jobs/meanshift?dataset={name}&show_rows=true")]
            asked += [("delete", f"/datasets/{name}?client=alice")]
            asked.remove(("get", "/events/stream"))
            responses = (bob.request(method, path) for method, path in asked)
            return [
                (each.status_code, each.text.replace(job, "").replace(name, ""))
                for each in responses
            ]

        for_nothing = answers("f" * 16, "nonexistent")
        assert answers(done, "confidential") == answers(waiting, "confidential") == for_nothing
        assert not re.search(f"alice|confidential|{done}|{waiting}", str(for_nothing))
        with bob.stream("GET", "/events/stream?after=0") as stream:
            own = submit(bob, **secret)
            assert next(events_in(stream.iter_lines()))["job"] == own != done
        assert alice.get(f"/jobs/{waiting}").json()["state"] == "queued"
        assert alice.delete("/datasets/confidential").status_code == 204


@pytest.mark.parametrize("login", ["viewer", "operator"])
def test_a_read_only_token_sees_all_and_changes_nothing(served, operator, operations, login):
    if login == "viewer":
        served.client.add_viewer(login, served.stack.layout.root / "viewer.toml")
    job = submit(operator)
    bodies = {"/pools": {"name": "n"}, "/pools/{name}": {"price": 1}, "/webhooks/{name}": {}}
    bodies["/webhooks"] = {"name": "n", "url": served.url}
    with served.http(served.client.add_token(login, read_only=login == "operator").secret) as http:
        for method, path in operations:
            if method != "get" and not path.endswith(".zip"):
                url = filled(path, job=job) + "?k=3" * path.endswith("kmeans")
                assert http.request(method, url, json=bodies.get(path)).status_code == 403, path
        assert http.get("/pools/a").json()["state"] == "active"
        assert http.get(f"/jobs/{job}?wait=100").json()["state"] == "accepted"
        assert http.get(f"/jobs/{job}/labels.csv").status_code == (
            403 if login == "viewer" else 200
        )


def test_markup_in_a_name_stays_text(operator):
    markup = "<script>alert(1)</script>"
    job = submit(operator, CUSTOMERS.replace("balance", markup), name=markup, filename=markup)
    report = operator.get(f"/jobs/{job}/report.html?wait=100")
    assert "<script>" not in report.text
    assert report.headers["content-security-policy"].startswith("sandbox;")
    status = operator.get(f"/jobs/{job}")
    assert status.json()["name"] == markup
    assert status.headers["x-content-type-options"] == "nosniff"


def test_an_operator_manages_pools(operator):
    added = operator.post("/pools", json={"name": "new"})
    assert 'role = "pool"' in added.json()["credential"]
    assert operator.post("/pools", json={"name": "new"}).status_code == 409
    assert operator.patch("/pools/new", json={"price": 2}).json()["price"] == 2
    states = [
        operator.post(f"/pools/new/{each}").json()["state"]
        for each in ("quarantine", "readmit", "eject")
    ]
    assert states == ["quarantined", "active", "ejected"]
    assert operator.post("/pools/absent/eject").status_code == 404
    assert operator.post("/pools", json={"name": "x" * 100_000}).status_code == 413


def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(served, operator, tmp_path):
    """The gateway would post to the addresses that it makes up, so it runs as a submitter."""
    job = submit(http := served.login("fuzzer"))
    http.get(f"/jobs/{job}?wait=100")
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.job" = "{job}"\n')
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/openapi.json"),
        *("--header", f"Authorization: {http.headers['Authorization']}", "--checks", checks),
        *("--phases", "fuzzing", "--max-examples", "5", "--seed", "1"),
        *("--exclude-path", "/v1/events/stream"),
    ]
    environment = os.environ | {"no_proxy": "*"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
