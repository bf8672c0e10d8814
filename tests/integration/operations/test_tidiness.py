from pathlib import Path

import psutil
import pytest

from tests.integration.support import running_stack, small_job, wait_for_event


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux shows semaphores as files")
def test_a_stack_stopped_in_the_middle_of_a_job_leaves_no_folder_and_no_semaphore(
    tmp_path, monkeypatch
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with running_stack(tmp_path / "deployment", {"a": ["--cheat", "hang"]}) as (stack, client):
        wait_for_event(client, client.submit(small_job()), "task.started")
        slots = psutil.Process(stack.services["worker-a"].process.pid).children()
        mapped = {Path(each.path) for slot in slots for each in slot.memory_maps()}
        semaphores = mapped & set(Path("/dev/shm").glob("sem.*"))
    assert semaphores
    assert not any(path.exists() for path in semaphores)
    assert not list(temporary.iterdir())
