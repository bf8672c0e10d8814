from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vericlust.studies.twin import exact_sums
from vericlust_common.protocol.records import ANYWHERE
from vericlust_common.study.privacy import deviation
from vericlust_common.study.questions import half_side
from vericlust_drills.drills import study


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 16]), st.sampled_from([1, 2, 8]))
def test_noise_is_no_flaw_and_a_dropped_or_doubled_site_is(seed, columns, count):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (count * 2000, columns)) * half_side(columns)
    question = study.draw_question(columns, rng)
    whole, site = exact_sums(question, points), exact_sums(question, points[:2000])
    noisy = rng.normal(whole, deviation(question, study.BUDGET))
    assert not study.answer_flaw(question, points, noisy)
    for wrong in (noisy - site, noisy + site, noisy * np.nan):
        assert study.answer_flaw(question, points, wrong)


@pytest.mark.parametrize(
    ("job", "spent", "flaw"),
    [("first", 0.02, "charged for 2 questions, with 1 answer"), ("second", 0.01, "another job")],
)
def test_a_question_that_is_charged_or_answered_twice_is_a_flaw(job, spent, flaw):
    analyst = SimpleNamespace(ask=lambda *_: job, study=lambda _: SimpleNamespace(spent=spent))
    outcome = SimpleNamespace(result="sums", receipt=SimpleNamespace(job="first"))
    question = study.draw_question(1, np.random.default_rng(0))
    assert flaw in study.DrillStudy(analyst, None, None, None, ANYWHERE).take_answer(
        question, outcome
    )
