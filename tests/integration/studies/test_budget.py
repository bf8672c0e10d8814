"""An analyst who asks what it likes gets no more than the budget allows."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from msgspec.structs import replace

import vericlust
from tests.integration.studies.support import AGES, add_logins, ages, count
from tests.integration.support import running_stack
from vericlust import Client, InputError, studies
from vericlust.client.transfers import StagedUpload
from vericlust.deployment.stack import Stack
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol.payloads import Payload
from vericlust_common.study.privacy import epsilon_spent
from vericlust_common.study.questions import BANDWIDTHS, GRID, GROUP, SHARES


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """(stack, the analyst's client, terms), with one site's rows and no question yet."""
    folder = tmp_path_factory.mktemp("budget")
    with running_stack(folder / "cluster", {"a": []}) as (stack, client):
        analyst, site, _ = add_logins(client, folder, "analyst", "site", "other")
        terms = studies.create("ages", AGES, folder / "study", deployment=analyst)
        studies.contribute(terms, ages(30, each=20), deployment=site)
        with Client(analyst) as connected:
            yield stack, connected, terms


def test_ciphertexts_that_a_pool_could_not_use_are_refused(study):
    stack, _, terms = study
    with Client(stack.layout.root.parent / "other.toml") as other:
        junk = Payload.of(2048, **{"block-0": other.study_key(terms, 1)})
        with pytest.raises(InputError, match="block-0 is unusable"):
            other.upload_rows(terms, junk)
        assert other.study(terms).contributions == 1


def test_a_question_out_of_range_or_from_another_login_is_refused(study):
    stack, analyst, terms = study
    for change, cause in [
        ({"dusts": ((GRID // 2,),) * GROUP}, "dust is out of range"),
        ({"bandwidth": BANDWIDTHS[0] - 1}, "bandwidth is out of range"),
        ({"share": -SHARES}, "share of the budget"),
    ]:
        with pytest.raises(InputError, match=cause):
            analyst.ask(terms, 0, replace(count(1), **change))
    for login in stack.layout.root, stack.layout.root.parent / "site.toml":
        with Client(login) as other, pytest.raises(InputError, match="only its analyst"):
            other.ask(terms, 0, count(1))
    submit = wire.Submit(request=Payload.of({"kind": "study"}).wire)
    with pytest.raises(InputError, match="not submitted"):
        StagedUpload(analyst._connection, None).send([], lambda: submit, wire.JobUpdate)
    assert analyst.study(terms).state == "open"


def test_a_study_that_is_plainly_too_small_stays_open_for_more_sites(study, monkeypatch):
    stack, analyst, terms = study
    folder = stack.layout.root.parent
    monkeypatch.setattr("vericlust.studies.analyst.rows_needed", lambda *_: 1000)
    with pytest.raises(InputError, match="at most 2,048, and the study needs about 4,000"):
        studies.run(folder / "study", deployment=folder / "analyst.toml")
    assert analyst.study(terms).state == "open"


def test_a_run_that_resumes_reports_on_the_question_that_is_still_open(study):
    stack, _, _ = study
    folder, worker, events = stack.layout.root.parent, stack.services["worker-a"], []
    run = partial(studies.run, folder / "study", deployment=folder / "analyst.toml")

    def interrupt(event):
        raise KeyboardInterrupt

    def let_the_worker_go_on(event):
        events.append(event)
        worker.signal_all(signal.SIGCONT)

    worker.signal_all(signal.SIGSTOP)
    (backstop := threading.Timer(20, worker.signal_all, [signal.SIGCONT])).start()
    with pytest.raises(KeyboardInterrupt):
        run(on_event=interrupt)
    with pytest.raises(studies.TooFewRows):
        run(on_event=let_the_worker_go_on)
    backstop.cancel()
    assert events


def test_too_few_rows_are_refused_for_a_small_part_of_the_budget(study):
    stack, analyst, terms = study
    folder = stack.layout.root.parent
    with pytest.raises(studies.TooFewRows):
        studies.run(folder / "study", deployment=folder / "analyst.toml")
    status = analyst.study(terms)
    assert 0 < status.spent <= 0.05
    assert status.epsilon_spent == epsilon_spent(round(status.spent * SHARES), terms.budget)


def test_questions_in_parallel_are_charged_once_and_get_the_same_bytes(study):
    _, analyst, terms = study
    before = analyst.study(terms).spent
    with ThreadPoolExecutor(8) as threads:
        (job,) = set(threads.map(lambda _: analyst.ask(terms, 1, count(6000)), range(8)))
    with pytest.raises(InputError, match="has no answer yet"):
        analyst.ask(terms, 3, count(1))
    answer = analyst.result(job).result.manifest
    assert analyst.result(analyst.ask(terms, 1, count(1))).result.manifest == answer
    assert analyst.study(terms).spent == pytest.approx(before + 0.6)


def test_a_run_takes_in_every_stored_answer_even_if_its_search_would_stop_sooner(
    study, monkeypatch
):
    stack, _, _ = study
    folder = stack.layout.root.parent
    search = Mock(**{"ask.side_effect": [count(1), None], "expected_work.return_value": 0})
    search.finish.return_value = Mock(centers=np.zeros((1, 1)), sizes=[20], rows=20, caveats=[])
    monkeypatch.setattr("vericlust.studies.inquiry.Search", lambda *_: search)
    receipt = studies.run(folder / "study", deployment=folder / "analyst.toml").receipt
    assert search.tell.call_count == len(receipt.answers) == 2
    assert receipt.requests[-1].question.share == 6000


def test_a_restart_refunds_nothing_and_a_question_without_an_answer_costs_nothing(study):
    stack, analyst, terms = study
    before = analyst.study(terms).spent
    assert analyst.cancel(analyst.ask(terms, 2, count(3000))).state == "cancelled"
    stack.start_owner()
    stack.wait_until_ready()
    assert analyst.study(terms).spent == before
    with pytest.raises(InputError, match="budget of the study ages is spent"):
        analyst.ask(terms, 2, count(6000))


def test_a_restore_closes_the_study_and_never_answers_an_open_question_again(study, tmp_path):
    stack, analyst, terms = study
    stack.services["worker-a"].kill()
    job, answered = analyst.ask(terms, 2, count(3000)), analyst.ask(terms, 1, count(1))
    vericlust.backup(stack.layout.root, tmp_path / "backup")
    for service in stack.services.values():
        service.kill()
    assert vericlust.restore(tmp_path / "backup", tmp_path / "new").closed_studies == ["ages"]
    with Stack(tmp_path / "new") as restored:
        restored.start_redis()
        restored.start_owner()
        restored.wait_until_ready()
        assert analyst.status(job).state == "failed"
        assert analyst.result(answered).accepted
        with pytest.raises(InputError, match="restored from a backup"):
            analyst.ask(terms, 2, count(1))
