"""docs/wire-format.md is enough: its example runs, and uses nothing of vericlust."""

import json
import re
import subprocess
import sys

import pytest

from tests.integration.support import small_job
from tests.paths import ROOT
from vericlust_common.protocol.credentials import Credential

PAGE = ROOT / "docs/wire-format.md"


# How the program wrote the signed text in the first release.
_FIRST = 'json.dumps(receipt, sort_keys=True, separators=(",", ":")).encode()'


@pytest.mark.parametrize("signed", ["rfc8785.dumps(receipt)", _FIRST], ids=["today", "first"])
def test_the_documented_program_submits_a_job_and_reads_its_verdict(
    honest_deployment, tmp_path, signed
):
    _, client = honest_deployment
    client.add_submitter(f"robot-{len(signed)}", tmp_path / "robot.toml")
    (program,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    imported = set(re.findall(r"^(?:import|from) (\w+)", program, re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"redis", "msgpack", "cryptography", "rfc8785"}
    before, after = program.split("rfc8785.dumps(receipt)")
    program = before + signed + after
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"verdict": "accepted", "labels": [0, 0, 0, 1, 1, 2]}


def test_a_consumer_group_resumes_where_it_stopped(honest_deployment, tmp_path):
    _, client = honest_deployment
    client.add_submitter("follower", tmp_path / "follower.toml", all_events=True)
    credential = Credential.load(tmp_path / "follower.toml", "submitter")
    credential.connect().xgroup_create("events", "billing", id="0", mkstream=True)

    def read_through(job):
        redis, seen = credential.connect(), []
        while not seen or (seen[-1].get(b"job"), seen[-1][b"action"]) != (
            job.encode(),
            b"job.accepted",
        ):
            for _, entries in redis.xreadgroup("billing", "one", {"events": ">"}, 1, block=1000):
                redis.xack("events", "billing", entries[0][0])
                seen.append(entries[0][1])
        return [int(fields[b"number"]) for fields in seen]

    numbers = read_through(client.submit(small_job())) + read_through(client.submit(small_job(1)))
    assert numbers == [event.number for event in client.events()]
