"""The dashboard's templates, and the words that they give to times."""

import re
from datetime import UTC, datetime

from vericlust import wording
from vericlust.results.reports import pages

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def age(seconds: float) -> str:
    """A length of time in its largest unit, as in "40 s" or "3 h"."""
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), _UNITS[-1])
    return f"{int(max(seconds, 0) // size):,} {unit}"


def latency(seconds: float) -> str:
    """As `age`, but to a tenth of a second or finer if it is short."""
    return wording.duration(max(seconds, 0)) if seconds < 7200 else age(seconds)


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%SZ")


TEMPLATES = pages.environment("vericlust_gateway.dashboard", "vericlust_drills.drills")
TEMPLATES.auto_reload = False
TEMPLATES.filters.update(age=age, latency=latency, timestamp=timestamp, commas="{:,}".format)
TEMPLATES.tests.update(job_id=re.compile("[0-9a-f]{16}").fullmatch)
TEMPLATES.globals.update(pace=wording.pace)
