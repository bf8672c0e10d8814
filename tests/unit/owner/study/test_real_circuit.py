"""A study under real encryption: its sums, its bound on a row, its noise and its check."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vericlust.studies.encryption import decrypt_answer, encrypt_block, encrypt_rows, public_keys
from vericlust.studies.twin import exact_sums
from vericlust_common.kinds import CheckContext, PlanContext
from vericlust_common.meanshift.ckks import Public, Secret
from vericlust_common.plans import TaskOutput
from vericlust_common.protocol.payloads import Payload
from vericlust_common.study.blocks import CAPACITIES, PEAK, PROFILE, block_layout
from vericlust_common.study.privacy import Budget, deviation, row_bound
from vericlust_common.study.questions import BANDWIDTHS, GRID, GROUP, RADIUS, Question
from vericlust_common.study.request import QuestionRequest, block_name
from vericlust_owner.study import answering, plan
from vericlust_owner.study.steps import divide
from vericlust_verifier.study import check
from vericlust_worker.cheating import Cheater
from vericlust_worker.study import CHEATS, compute


@pytest.fixture(scope="module")
def keys():
    secret = Secret(PROFILE)
    blobs = public_keys(secret)
    return SimpleNamespace(secret=secret, blobs=blobs, public=Public(PROFILE, blobs["public"]))


def request_for(question, *capacities):
    sites = {f"site{at}": [each] for at, each in enumerate(capacities)}
    return QuestionRequest(
        study="", budget=Budget(), number=0, question=question, spent=1, sites=sites
    )


def started(keys, request, blocks):
    """The plan, and its tasks."""
    named = {block_name(at): each for at, each in enumerate(blocks)}
    steps = plan(Payload.of(request, **keys.blobs, **named), PlanContext(b""))
    return steps, next(steps).tasks


def finished(steps, results):
    steps.send([TaskOutput(at, each) for at, each in enumerate(results)])
    with pytest.raises(StopIteration) as end:
        steps.send([])
    return end.value.value.result


def question_at(dusts, bandwidth):
    return Question(tuple(map(tuple, np.fix(dusts * GRID).astype(int).tolist())), bandwidth, 100)


def on_sphere(rng, count, columns):
    points = rng.normal(size=(count, columns))
    return RADIUS * points / np.linalg.norm(points, axis=1, keepdims=True)


def test_blocks_of_every_capacity_add_up_to_the_exact_sums(keys, monkeypatch):
    monkeypatch.setattr(answering, "noise_slots", lambda request: [np.zeros((2, PROFILE.slots))])
    rng = np.random.default_rng(0)
    sites = [rng.uniform(-RADIUS, RADIUS, (each - 99, 1)) for each in CAPACITIES]
    blocks = [
        next(encrypt_rows(keys.public, *each)) for each in zip(sites, zip(CAPACITIES), strict=True)
    ]
    question = question_at(sites[0][:GROUP], 100)
    steps, tasks = started(keys, request_for(question, *CAPACITIES), blocks)
    sums = decrypt_answer(keys.secret, question, finished(steps, map(compute, tasks)))
    assert sums == pytest.approx(exact_sums(question, np.vstack(sites)), abs=0.1)


@settings(max_examples=4)
@example(seed=0, columns=1, bandwidth=BANDWIDTHS[0], spread=0.0)
@example(seed=1, columns=16, bandwidth=BANDWIDTHS[0], spread=1.0)
@given(
    seed=st.integers(0, 2**32),
    columns=st.integers(1, 4),
    bandwidth=st.sampled_from([BANDWIDTHS[0], 30, 100, 400, BANDWIDTHS[-1]]),
    spread=st.floats(0, 3),
)
def test_no_rows_part_exceeds_the_bound(keys, seed, columns, bandwidth, spread):
    """Tries 256 rows at once. They lie so far apart in the slots that each can be read alone."""
    rng, width = np.random.default_rng(seed), min(bandwidth / GRID, RADIUS)
    edge, layout = on_sphere(rng, 1, columns), block_layout(CAPACITIES[0])

    def near_edge(count, distance):
        points = edge + rng.normal(size=(count, columns)) * distance / np.sqrt(columns)
        return points / np.maximum(1, np.linalg.norm(points, axis=1, keepdims=True) / RADIUS)

    question = question_at(near_edge(GROUP, spread * width), bandwidth)
    dusts = question.points
    rows = np.vstack([dusts, near_edge(175, width), -edge, on_sphere(rng, 64, columns)])
    block = np.zeros((layout.height, columns + 2))
    block[4::8] = np.column_stack([rows, np.ones(len(rows)), np.square(rows).sum(axis=1)])
    _, (task,) = started(
        keys, request_for(question, layout.height), [encrypt_block(keys.public, block)]
    )
    slots = keys.secret.decrypt(compute(task).blobs["sums"], columns + 1) / PEAK
    # The totals move 16 slots at most as they rotate, so each row's stay within its own 32.
    parts = slots.T.reshape(len(rows), 2, GROUP, columns + 1).sum(axis=1)
    parts[..., :-1] = (parts[..., :-1] - dusts * parts[..., -1:]) / question.kernel.bandwidth
    exact = np.array([exact_sums(question, row[None]) for row in rows])
    assert parts == pytest.approx(exact, abs=0.02)
    assert np.sqrt(np.square(parts).sum(axis=(1, 2))).max() <= row_bound(question)


def test_all_copies_of_a_sum_share_one_draw_and_no_part_of_a_slot_is_left_bare():
    question = question_at(on_sphere(np.random.default_rng(0), 8 * GROUP, 8), 50)
    slots = np.array(answering.noise_slots(request_for(question))) / PEAK
    noise = slots.reshape(8, 9, -1, GROUP).transpose(2, 0, 3, 1).reshape(-1, 8 * GROUP, 9)
    noise[..., :-1] = (noise[..., :-1] - question.points * noise[..., -1:]) / (50 / GRID)
    noise /= deviation(question, Budget())
    for part in noise.real, noise.imag:
        assert part.mean(axis=0).std() == pytest.approx(1, abs=0.15)
        assert part.std(axis=0).min() > 0.15
    assert abs(np.corrcoef(noise.real.mean(0).ravel(), noise.imag.mean(0).ravel())[0, 1]) < 0.2


@pytest.fixture(scope="module")
def small_task(keys):
    rows, question = np.zeros((9, 1)), question_at(np.zeros((GROUP, 1)), 100)
    steps, (task,) = started(
        keys, request_for(question, 2048), encrypt_rows(keys.public, rows, [2048])
    )
    (claim,) = steps.send([TaskOutput(0, honest := compute(task))]).claims
    return SimpleNamespace(task=task, honest=honest, claim=claim)


def test_the_verifier_accepts_only_the_very_same_bytes(small_task):
    claim, digest = small_task.claim, small_task.honest.manifest.sha256
    assert check(claim, CheckContext(b"")).finding.accepted
    other = replace(claim, params=claim.params.replace(digest.encode(), digest[::-1].encode()))
    assert not check(other, CheckContext(b"")).finding.accepted


@pytest.mark.parametrize("cheat", CHEATS)
def test_every_cheat_changes_the_bytes(small_task, cheat):
    result = Cheater([cheat]).compute("study", small_task.task)
    assert result.manifest.sha256 != small_task.honest.manifest.sha256


@given(
    st.lists(
        st.lists(st.sampled_from(CAPACITIES), min_size=1, max_size=40), min_size=1, max_size=5
    ),
    st.integers(1, 8),
    st.integers(0, 1000),
    st.integers(1, 50),
)
def test_each_block_that_is_asked_meets_each_group_in_one_task(sites, groups, slots, stride):
    request = request_for(Question((), 100, 1, stride))
    request.sites.update({str(at): each for at, each in enumerate(sites)})
    parts = divide(request.blocks, groups, slots)
    covered = [(group, (name, part.capacity)) for group, part in parts for name in part.blocks]
    assert sorted(covered) == sorted(product(range(groups), request.blocks.items()))
    assert all(1 <= len(part.blocks) <= 8 for _, part in parts)
    assert len(parts) <= 256
