import pytest
from msgspec.structs import replace

from vericlust_common.errors import InputError
from vericlust_common.study.questions import BANDWIDTHS, SHARES, Question

GOOD = Question(((1003, 0),) * 16, BANDWIDTHS[0], SHARES)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dusts": ()}, "multiple of 16"),
        ({"dusts": GOOD.dusts[1:]}, "multiple of 16"),
        ({"dusts": GOOD.dusts * 9}, "to 128"),
        ({"dusts": (*GOOD.dusts[1:], (0,))}, "2 coordinates"),
        ({"dusts": (*GOOD.dusts[1:], (-1004, 0))}, "dust is out of range"),
        ({"dusts": (*GOOD.dusts[1:], (710, 710))}, "dust is out of range"),
        ({"dusts": (*GOOD.dusts[1:], (2**32, 0))}, "dust is out of range"),
        ({"bandwidth": BANDWIDTHS[0] - 1}, "bandwidth"),
        ({"bandwidth": BANDWIDTHS[-1] + 1}, "bandwidth"),
        ({"share": 0}, "share"),
        ({"share": SHARES + 1}, "share"),
        ({"stride": 0}, "stride"),
    ],
)
def test_a_question_just_out_of_range_is_refused_with_the_cause(change, cause):
    GOOD.check(2)
    with pytest.raises(InputError, match=cause):
        replace(GOOD, **change).check(2)
