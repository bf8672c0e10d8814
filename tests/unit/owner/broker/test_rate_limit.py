from vericlust_owner.broker.rate_limit import RateLimiter


def test_a_limiter_bears_its_rate_for_ever_but_not_a_burst():
    now = 0
    limiter = RateLimiter(burst=10, per_second=2, clock=lambda: now)
    for now in range(1000):  # noqa: B007
        assert not limiter.exceeded("a", 2)
    assert limiter.exceeded("a", 9)
    assert not limiter.exceeded("b", 9)


def test_neither_silence_nor_refunds_save_up_for_a_larger_burst():
    now = 0
    limiter = RateLimiter(burst=10, per_second=2, clock=lambda: now)
    for now in range(1000):  # noqa: B007
        limiter.exceeded("a", -1)
    assert limiter.exceeded("a", 11)
