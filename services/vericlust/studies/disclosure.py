"""Who could learn what from a study, in words for someone who must approve it."""

import math
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from vericlust.wording import number
from vericlust_common.study.terms import Terms


class Disclosure(NamedTuple):
    """What each party can learn, and what must hold for that to be true."""

    parties: dict[str, str]
    guarantee: str
    assumptions: list[str]


def disclose(terms: Terms) -> Disclosure:
    """What `study contribute` and the report tell a site about these terms."""
    epsilon, delta = terms.budget.epsilon, terms.budget.delta
    parties = {
        f"The analyst ({terms.analyst})": (
            "Totals over the sites' rows, with random noise added, and from them the clusters' "
            "centers and rough sizes. Also which sites took part, and each one's padded size: its "
            "number of rows, raised to 2,048, 4,096 or a multiple of 8,192. It has the only key, "
            "and never gets an encrypted row."
        ),
        "The deployment's operator": (
            "Which sites took part, and their padded sizes. Also the places that the analyst asks "
            "about, which lie near the clusters. It holds the encrypted rows, and no key to them. "
            "It draws the noise, so the noise hides nothing from it. It therefore gets no total, "
            "and the places and the result are rounded."
        ),
        "The worker pools": (
            "The padded sizes without the sites' names, and the number of columns, of questions "
            "and of the places in each. They hold encrypted rows, and no key."
        ),
        "Other sites": (
            "How many sites took part, the sum of their padded sizes, and the budget spent. The "
            "result, if the analyst shares it, adds the clusters, the places asked about, and each "
            "site's name and padded size."
        ),
    }
    # These are upper bounds, so rounding must not lower them.
    factor = float(Context(3, ROUND_CEILING).create_decimal(math.exp(epsilon)))
    one_in = math.floor(round(1 / delta, 6))
    guarantee = (
        f"The noise gives differential privacy at epsilon {epsilon:g} and delta {delta:g}. Apart "
        f"from the padded sizes, adding or removing one row makes anything that the analyst sees "
        f"at most {number(factor, 3)} times as likely, but for a chance of 1 in {one_in:,}. This "
        "holds whatever the analyst asks, because the deployment keeps the budget. It protects a "
        "row: a person with several rows, or in several studies, is protected less. It does not "
        "hide what is true of a large group, which may be one site's rows."
    )
    assumptions = [
        "The analyst works with nobody who holds encrypted rows: the operator, a pool, or whoever "
        "runs the deployment's Redis or storage or has its backups. Together they could read every "
        "row.",
        "The operator runs this software unchanged, and goes back to an earlier state only with "
        "its restore command, since a disk snapshot would refund the budget.",
        "The analyst made the keys, and each site encrypts its rows, with this software unchanged.",
        "The terms came from the analyst, and not through the operator.",
    ]
    return Disclosure(parties, guarantee, assumptions)
