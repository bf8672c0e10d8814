import os
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.browser import find_chromium
from vericlust.results.profiles import Profiles
from vericlust.results.reports import histograms, scatter

MARKUP = "</title></svg><img src=x onerror=alert(1)><script>document.title='hit'</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html.partition("</style>")[2])

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def of_class(self, name):
        return [attributes for _, attributes in self.elements if attributes.get("class") == name]


def saved_report():
    return Page(Path("out/report.html").read_text())


def in_browser(path):
    """The page as a real browser has built it."""
    browser = find_chromium()
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={path.parent / 'profile'}", path.as_uri()]
    return Page(
        subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    )


def test_markup_in_names_ids_and_labels_stays_text_in_a_browser(cli):
    cli(
        "audit data.csv --labels labels.csv --id id --out out",
        data=f'id,"""{MARKUP}",b\n'
        + "".join(f"{MARKUP},{value},1\n" for value in (0, 2, 3, 10, 11)),
        labels="row,cluster\n0,x\n" + "".join(f"{row},{MARKUP}\n" for row in range(1, 5)),
    )
    page = in_browser(Path("out/report.html").absolute())
    assert page.texts[0] == "Rejected: this clustering has not converged"
    assert {MARKUP, f'"{MARKUP}', f"row 1 ({MARKUP})"} <= set(page.texts)
    assert not {"script", "img"} & {tag for tag, _ in page.elements}
    assert not any({"src", "href", "onerror"} & set(attributes) for _, attributes in page.elements)
    assert (len(page.of_class("wrong")), len(page.of_class("row"))) == (2, 3)


def test_a_report_shows_each_attempt_and_samples_large_data(cli, use_pools):
    use_pools("forger", "honest")
    np.save("rows.npy", np.random.default_rng(0).normal(size=(4000, 5)))
    cli("kmeans rows.npy -k 3 --out out")
    page = saved_report()
    assert page.texts[0] == "Accepted, after the check caught 1 wrong result"
    assert page.texts[page.texts.index("1. forger") + 1] == "rejected"
    assert page.texts[page.texts.index("2. honest") + 1] == "accepted"
    assert (len(page.of_class("row")), len(page.of_class("center"))) == (3000, 3)


def test_a_rejected_job_shows_no_clusters(cli, use_pools):
    use_pools("forger")
    cli("kmeans data.csv -k 2 --out out", data="0\n1\n10\n11\n")
    assert saved_report().texts[0].startswith("Rejected")
    assert not saved_report().of_class("center")


@pytest.mark.parametrize(
    "rows",
    [
        [[5]],
        [[0, 0, 0]] * 3,
        [[1, 7], [2, 7]],
        [[5e6, 1e-30], [5e6 + 1e-3, 3e-30]],
        [[1e100, 0, 1], [-1e100, 0, 2]],
    ],
)
def test_degenerate_data_is_plotted_within_the_frame(cli, rows):
    np.save("rows.npy", np.array(rows, float))
    assert cli("kmeans rows.npy -k 1 --out out").status == 0
    page = saved_report()
    assert len(page.of_class("row")) == len(rows)
    for dot in page.of_class("row"):
        assert scatter.LEFT < float(dot["cx"]) < scatter.WIDTH
        assert 0 < float(dot["cy"]) < scatter.HEIGHT - scatter.BOTTOM
    assert not re.search(r"\b(nan|inf)\b", Path("out/report.html").read_text())


@pytest.mark.parametrize(("hidden", "share"), [(0, "100%"), (0.01, "99%")])
def test_an_axis_claims_all_of_the_spread_only_if_it_has_it(cli, hidden, share):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(50, 3)) * [1, hidden, hidden])
    cli("kmeans rows.npy -k 2 --out out")
    assert f"principal component 1 ({share} of the spread)" in saved_report().texts


def customers():
    """Spenders, borrowers, and those who do little of either. `age` tells none apart."""
    rng = np.random.default_rng(0)
    groups = np.repeat([[900, 10], [100, 500], [100, 10]], [20, 20, 200], axis=0)
    rows = np.column_stack([groups + rng.normal(0, 3, groups.shape), np.tile([30, 50], 120)])
    rows[:20] = [[900 + 5 * away, 10, 40] for away in (1, 2, 3, 4, 5, 0, *[-2] * 8, *[1, -1] * 3)]
    lines = [f"C{at},{spent},{owed},{age}" for at, (spent, owed, age) in enumerate(rows)]
    return "\n".join(["who,spent,owed,age", *lines])


SEGMENTS = "kmeans data.csv -k 3 --id who --init start.csv --out out"
START = "900,10,40\n100,500,40\n100,10,40\n"


def test_each_cluster_is_described_against_the_whole_with_its_typical_rows(cli):
    ran = cli(f"{SEGMENTS} --json", data=customers(), start=START)
    described = ["very high spent; low owed", "very high owed; low spent", "low spent and owed"]
    assert [set(each.split()) for each in ran.json["descriptions"]] == [
        set(each.split()) for each in described
    ]
    texts = saved_report().texts
    card = texts[texts.index("Cluster 0") : texts.index("Cluster 1")]
    assert card[1:3] == [described[0], "20 rows, 8.3% of all"]
    assert card[card.index("All rows") + 1] == "C5"
    overall = np.loadtxt("data.csv", delimiter=",", skiprows=1, usecols=1).mean()
    assert card[card.index("spent") :][1:4] == ["900", f"{overall:.0f}", "900"]


def test_a_description_makes_room_for_the_other_side_and_tells_alike_clusters_apart():
    deviations = np.array([[2, 2, 2, 0, -1.2], [1, 1, 1, 0.5, 0], [1, 1, 1, -0.4, 0], [0.1] * 5])
    assert Profiles("abcde", [1] * 4, deviations, np.zeros(5), deviations).descriptions == [
        "very high a and b; low e",
        "high a, b, c and d",
        "high a, b and c; low d",
        "near the whole in every column",
    ]


def test_many_clusters_of_embeddings_are_shown_by_their_sizes_and_distances(cli):
    centers = 100 * np.eye(40)
    rows = np.repeat(centers, np.arange(5, 45), axis=0)
    np.save("rows.npy", rows + np.random.default_rng(0).normal(size=rows.shape))
    np.save("start.npy", centers)
    cli("kmeans rows.npy -k 40 --init start.npy --out out")
    page = saved_report()
    assert not page.of_class("row")
    assert not {"Centers", "What sets each cluster apart"} & set(page.texts)
    assert page.texts[page.texts.index("Largest") :][1:3] == ["39", "44"]
    assert page.texts[page.texts.index("Smallest") :][1:3] == ["0", "5"]
    bins = [re.fullmatch(r".*: (\d+) (cluster|row)s?", text) for text in page.texts]
    for noun, total in ("cluster", 40), ("row", len(rows)):
        assert sum(int(each[1]) for each in bins if each and each[2] == noun) == total


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(0, 1e100), min_size=1, max_size=30)
    | st.lists(st.integers(0, 10**7), min_size=1, max_size=300)
)
def test_a_histogram_accounts_for_every_value_within_its_frame(values):
    plot = histograms.histogram(np.array(values), "x", "y", mark=values[0] * 2.0)
    assert sum(bar.values for bar in plot.bars) >= 0.99 * len(values) - 1
    for bar in plot.bars:
        assert histograms.LEFT <= bar.x <= bar.x + bar.width <= histograms.WIDTH
        assert 0 <= bar.y < bar.y + bar.height <= histograms.HEIGHT - histograms.BOTTOM + 0.1
