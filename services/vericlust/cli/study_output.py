"""What the commands of `vericlust study` print for people."""

import textwrap

import typer

from vericlust import studies
from vericlust.cli.listing import local_time, print_table
from vericlust.cli.options import printable
from vericlust.wording import counted, listed, number
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.studies import StudyStatus

_WIDTH = 100
_STATES = {
    "open": "Sites can contribute and withdraw until it is run.",
    "started": "Its sites are fixed. `vericlust study run` goes on, or gives its result again.",
    "spent": "Its budget is spent. `vericlust study run` gives the same result again.",
    "closed": "A restore closed it. It keeps its answers, and takes no new questions or rows.",
}


def scope(terms: studies.Terms) -> str:
    ranges = [f"{each.name} from {each.low:.12g} to {each.high:.12g}" for each in terms.columns]
    sites = f"Only {listed(terms.sites, len(terms.sites))}" if terms.sites else "Any login"
    return f"It uses {listed(ranges, len(ranges))}. {sites} may contribute."


def print_disclosure(terms: studies.Terms, disclosure: studies.Disclosure) -> None:
    say(
        f"The study {terms.name} ({terms.id[:12]}) is run by {terms.analyst}. {scope(terms)}",
        "",
        "Who could learn what:",
        *(f"- {who}: {what}" for who, what in disclosure.parties.items()),
        "",
        disclosure.guarantee,
        "",
        "This holds only if:",
        *(f"- {each}" for each in disclosure.assumptions),
        "",
    )


def clipping(clipped: dict[str, int]) -> list[str]:
    counts = [f"{count:,} in {name}" for name, count in clipped.items() if count]
    sentence = f"Values outside their range were moved to its edge: {listed(counts, 16)}."
    return [sentence] if counts else []


def print_status(found: StudyStatus) -> None:
    say(
        f"The study {found.name} ({found.id[:12]}), by {found.analyst}, has rows from "
        f"{counted(found.contributions, 'site')}. {_STATES[found.state]}",
        f"{counted(found.questions, 'question')} so far, for an epsilon of "
        f"{number(found.epsilon_spent, 3)} out of {found.epsilon:g}.",
    )
    sites = [[site, f"up to {sum(blocks):,}"] for site, blocks in found.blocks.items()]
    if sites := sites + [[site, "awaited"] for site in found.awaited]:
        print_table(["site", "rows"], sites)


def print_studies(found: list[StudyStatus]) -> None:
    print_table(
        ["study", "id", "analyst", "state", "sites", "epsilon", "spent", "created"],
        (
            [
                *(each.name, each.id[:12], each.analyst, each.state, each.contributions),
                *(f"{each.epsilon:g}", number(each.epsilon_spent, 3), local_time(each.created)),
            ]
            for each in found
        ),
    )


def print_clusters(names: list[str], centers: Array, sizes: list[int]) -> None:
    rows = enumerate(zip(sizes, centers.tolist(), strict=True))
    print_table(
        ["cluster", "rows, about", *names],
        ([at, f"{size:,}", *map(number, center)] for at, (size, center) in rows),
    )


def say(*paragraphs: str) -> None:
    """Print paragraphs, wrapped. One that starts with a dash is an item of a list."""
    for each in map(printable, paragraphs):
        indent = "  " * each.startswith("- ")
        typer.echo(
            textwrap.fill(
                each,
                _WIDTH,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
