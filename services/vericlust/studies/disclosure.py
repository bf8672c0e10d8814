"""Who could learn what from a study, in words for someone who must approve it."""

import math
from typing import NamedTuple

from vericlust.wording import number
from vericlust_common.study.terms import Terms


class Disclosure(NamedTuple):
    """What each party can learn, and what must hold for that to be true."""

    parties: dict[str, str]
    guarantee: str
    assumptions: list[str]


def disclose(terms: Terms) -> Disclosure:
    epsilon, delta = terms.budget.epsilon, terms.budget.delta
    parties = {
        f"The analyst ({terms.analyst})": (
            "Totals over all sites' rows, with random noise added, and from them the clusters' "
            "centers and rough sizes. Also which sites took part, and each one's size to within a "
            "block of rows. It has the only key, and never gets an encrypted row."
        ),
        "The deployment's operator": (
            "Which sites took part, and each one's size to within a block. Also the places that "
            "the analyst asks about, which lie near the clusters. It holds the encrypted rows, and "
            "no key to them."
        ),
        "The worker pools": (
            "The number of columns and blocks, and of the questions and the places in each. They "
            "hold encrypted rows, and no key."
        ),
        "Other sites": "Whatever the analyst gives them of the result, and nothing else.",
    }
    guarantee = (
        f"The noise gives differential privacy at epsilon {epsilon:g} and delta {delta:g}. "
        f"Anything that the analyst sees is at most {number(math.exp(epsilon), 2)} times as likely "
        f"with any one row as without it, apart from a chance of 1 in {1 / delta:,.0f}. This holds "
        "whatever the analyst asks, because the deployment keeps the budget. It protects a row: a "
        "person with several rows, or in several studies, is protected less. It does not hide what "
        "is true of a large group, which may be one site's rows."
    )
    assumptions = [
        "The analyst works with nobody who holds encrypted rows: the operator, a pool, or whoever "
        "runs the deployment's Redis or storage or has its backups. Together they could read every "
        "row.",
        "The operator runs the owner and the verifier unchanged.",
        "The analyst made the keys, and each site encrypts its rows, with this software unchanged.",
        "The terms came from the analyst, and not through the operator.",
    ]
    return Disclosure(parties, guarantee, assumptions)
