"""What a worker of these tests does in place of its task."""

MARKUP = """"'><img id=injected src=x onerror=alert(1)></title><script>alert(2)</script>"""


def fail_with_markup(task, rng):
    raise RuntimeError(MARKUP)
