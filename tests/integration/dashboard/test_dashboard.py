"""The dashboard of a real deployment, in a real browser and over plain HTTP."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from tests.integration.dashboard.faults import MARKUP
from tests.integration.support import small_job
from vericlust import JobOptions

PAGES = ["/", "/jobs", "/pools", "/pools/honest", "/timeline"]


def sign_in(page, site, login="operator", to="/"):
    page.goto(to)
    page.get_by_label("Token").fill(site.tokens[login])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Live")).to_be_visible()


def next_update(page):
    """Skip the wait for the page's next request, and wait until it has taken in the answer."""
    page.evaluate("() => { done = new Promise(r => document.addEventListener('updated', r)) }")
    page.clock.fast_forward(2000)
    page.evaluate("done.then(() => true)")


def submit(site, *pools, by="operator", name="", attempts=3, **spec):
    options = JobOptions(pools=pools, name=name, max_attempts=attempts)
    return site.clients[by].submit(small_job(**spec), options)


def run(site, *pools, **how):
    return site.operator.wait(submit(site, *pools, **how)).job


@contextmanager
def session(site, login):
    with httpx.Client(base_url=site.url, timeout=60, trust_env=False) as http:
        assert http.post("/sign-in", data={"token": site.tokens[login]}).status_code == 303
        yield http


def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_it(page, site):
    assert page.goto("/jobs?state=failed").status == 401
    page.get_by_label("Token").fill("vct_" + "0" * 64)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("token")
    page.get_by_label("Token").fill(f" {site.tokens['operator']} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("There are no failed jobs.")).to_be_visible()
    (cookie,) = page.context.cookies()
    assert cookie["httpOnly"]
    assert site.tokens["operator"] not in cookie["value"]
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.goto("/").status == 401


def test_a_link_fills_in_its_token_and_revoking_that_signs_the_page_out(page, site):
    token = site.operator.add_token("x")
    page.goto(f"/#token={token.secret}")
    expect(page.get_by_label("Token")).to_have_value(token.secret)
    assert token.secret not in page.url
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Live")).to_be_visible()
    site.operator.revoke_token(token.status.id)
    page.clock.fast_forward(2000)
    expect(page.get_by_label("Token")).to_be_visible()


def test_an_open_page_shows_a_cheater_getting_caught(page, site):
    sign_in(page, site)
    expect(page.get_by_role("heading", level=1)).to_have_text("Healthy")
    expect(page.locator("#cheats")).to_contain_text("No result has been rejected")
    job = run(site, "lazy", "honest")
    # From here the page's own timer drives it.
    expect(page.locator("#health")).to_contain_text("The pool lazy is quarantined.")
    expect(page.locator("#cheats")).to_contain_text("so the run was not finished")
    page.locator("#cheats").get_by_role("link", name=job[:8]).click()
    attempts = page.locator("#attempts li")
    expect(attempts).to_contain_text(["1. lazy rejected", "2. honest accepted"])
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline .caption")).to_have_text("quarantined")
    page.locator(".timeline rect.rejected").first.click()
    page.get_by_role("link", name="Report").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Accepted")


def test_a_waiting_job_says_why_and_the_keyboard_alone_can_cancel_it(page, site):
    job = submit(site, "empty", name="stuck")
    sign_in(page, site)
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs are held up")
    expect(page.locator("#waiting")).to_contain_text("(only empty) has a worker for kmeans yet")
    page.goto(f"/jobs/{job}")
    expect(page.locator("#state")).to_contain_text("number 1 in the queue")
    for key in ("Tab", "Enter", "Tab", "Enter"):  # The link that skips the menu, then the button.
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("Cancel the job stuck?")
    page.keyboard.press("Escape")
    next_update(page)
    assert site.operator.status(job).state == "queued"
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#state")).to_contain_text("Cancelled by operator.")
    assert site.operator.status(job).state == "cancelled"


def test_an_operator_quarantines_and_readmits_a_pool(page, site):
    sign_in(page, site, to="/pools")
    for verb, state in (("Quarantine", "quarantined"), ("Readmit", "active")):
        page.get_by_role("button", name=f"{verb} the pool honest").click()
        page.get_by_role("button", name=f"{verb} it").click()
        expect(page.locator("#pool-honest h2")).to_have_text(f"honest {state}")
        expect(page.get_by_role("status")).to_contain_text("the pool honest")
        assert site.state_of("honest") == state


def test_an_update_keeps_the_focus_the_scroll_and_typed_text(page, site):
    jobs = [submit(site, "empty") for _ in range(25)]
    sign_in(page, site, to="/jobs?state=queued")
    rows, link = page.locator("tbody tr"), page.get_by_role("link", name=jobs[1][:8])
    page.get_by_label("A job's id").fill("half an id")
    link.focus()
    top = link.bounding_box()["y"]
    submit(site, "empty")
    next_update(page)
    assert rows.count() == 26
    assert page.evaluate("scrollY") > 0
    assert link.bounding_box()["y"] == pytest.approx(top, abs=1)
    expect(link).to_be_focused()
    expect(page.get_by_label("A job's id")).to_have_value("half an id")

    site.operator.cancel(jobs[1])
    next_update(page)
    expect(link).to_be_focused()
    page.keyboard.press("Shift+Tab")
    next_update(page)
    assert link.count() == 0


def test_a_page_says_when_it_is_out_of_date_and_recovers(page, site):
    sign_in(page, site)
    page.context.set_offline(True)
    page.clock.fast_forward(2000)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    page.context.set_offline(False)
    next_update(page)
    expect(page.locator("#outage")).to_be_hidden()


def test_a_paused_page_asks_nothing_and_catches_up_when_resumed(page, site):
    sign_in(page, site, to="/jobs")
    page.get_by_role("button", name="Live").click()
    job, asked = submit(site, "empty"), []
    page.on("request", asked.append)
    page.clock.run_for(10_000)
    page.get_by_role("button", name="Paused").hover()
    assert asked == []
    page.get_by_role("button", name="Paused").click()
    expect(page.get_by_role("link", name=job[:8])).to_be_visible()


def test_the_arrow_keys_read_a_chart(page, site):
    sign_in(page, site, to="/?last=hour")
    page.locator("#queue").focus()
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    next_update(page)
    expect(page.locator("#queue .when")).to_have_text("3 min ago")


def test_markup_in_a_name_and_in_a_pools_error_stays_text_and_fits_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, site)
    failed = run(site, "broken", name=MARKUP, attempts=1)
    waiting = submit(site, "empty", name=MARKUP + "W" * 100)
    next_update(page)
    expect(page.locator("#losses")).to_contain_text(MARKUP)
    assert page.locator("#injected").count() == 0
    quoting = ["/", "/jobs", f"/jobs/{failed}", f"/jobs?job={MARKUP}", f"/timeline?pool={MARKUP}"]
    for address in (*quoting, "/pools", "/timeline", f"/jobs/{waiting}"):
        page.goto(address)
        if address in quoting:
            expect(page.locator("main")).to_contain_text("<img id=injected")
        assert page.locator("#injected, main script").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Cancel it").click()
    expect(page.get_by_role("status")).to_contain_text(MARKUP)


@pytest.fixture
def other_site(tmp_path):
    """Another port of the same host, to which a browser gives even SameSite cookies."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield tmp_path / "index.html", f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_sites_page_cannot_act_for_a_signed_in_operator(page, site, other_site):
    file, url = other_site
    job = submit(site, "empty")
    sign_in(page, site)
    for address in ("/pools/honest/quarantine", f"/jobs/{job}/cancel", "/sign-out", "/sign-in"):
        token = f'<input name="token" value="{site.tokens["x"]}">'
        file.write_text(f'<form method="post" action="{site.url}{address}">{token}<button>')
        page.goto(f"{url}?{address}")
        with page.expect_response(site.url + address) as answer:
            page.get_by_role("button").click()
        assert "vericlust" in answer.value.request.all_headers()["cookie"]
        assert answer.value.status == 403
    assert (site.state_of("honest"), site.operator.status(job).state) == ("active", "queued")

    file.write_text(f'<iframe src="{site.url}/pools"></iframe>')
    framing = page.context.new_page()
    with framing.expect_event("requestfailed") as blocked:
        framing.goto(url)
    assert "BLOCKED_BY_RESPONSE" in blocked.value.failure
    read = "to => fetch(to, {credentials: 'include'}).then(() => 'read', () => 'refused')"
    assert framing.evaluate(read, f"{site.url}/jobs") == "refused"


@pytest.mark.parametrize("origin", ["http://other.example", "null", "http://127.0.0.1:1"])
def test_a_browser_that_names_only_its_origin_is_refused_too(site, origin):
    with session(site, "operator") as http:
        assert http.post("/pools/honest/quarantine", headers={"Origin": origin}).status_code == 403
        assert http.post("/pools/honest/readmit", headers={"Origin": site.url}).status_code == 303


@pytest.mark.parametrize("elsewhere", ["//other.example", "/\\other.example", "https://x", "/\t/x"])
def test_signing_in_never_leads_to_another_site(site, elsewhere):
    form = {"token": site.tokens["x"], "destination": elsewhere}
    answer = httpx.post(f"{site.url}/sign-in", data=form, trust_env=False)
    assert answer.headers["location"] == "/"


def test_without_a_session_every_page_and_action_gives_401(site):
    job = submit(site, "empty")
    with httpx.Client(base_url=site.url, trust_env=False) as http:
        for address in (*PAGES, f"/jobs/{job}", f"/jobs/{job}/report", "/?last=bad"):
            assert http.get(address).status_code == 401
        for address in (f"/jobs/{job}/cancel", "/pools/lazy/quarantine", "/pools/lazy/readmit"):
            assert http.post(address).status_code == 401
        assert http.post("/sign-in", data={"token": "x" * 5000}).status_code == 422


def test_a_submitter_sees_and_touches_only_its_own_jobs(site):
    own = run(site, "honest", by="x")
    others = [run(site, pool, by="y", attempts=1) for pool in ("honest", "lazy", "broken")]
    others.append(submit(site, "empty", by="y"))
    with session(site, "x") as http:
        shown = "".join(http.get(address).text for address in ("/", "/jobs", "/timeline"))
        assert own in shown
        assert [word for word in (*others, "lazy", "broken", "only empty") if word in shown] == []
        for job in others:
            for address in (f"/jobs/{job}", f"/jobs/{job}/report", f"/jobs?job={job}"):
                assert http.get(address).status_code == 404
            assert http.post(f"/jobs/{job}/cancel").status_code == 404
        for address in ("/pools", "/pools/honest", "/timeline?pool=honest"):
            assert http.get(address).status_code == 403
        assert http.post("/pools/honest/quarantine").status_code == 403
        assert http.post(f"/jobs/{own}/cancel").status_code == 409


def test_a_read_only_login_sees_everything_and_is_offered_nothing(site):
    done, waiting = run(site, "honest", by="x"), submit(site, "empty", by="x")
    with session(site, "viewer") as http:
        for address in (*PAGES, f"/jobs/{done}", f"/jobs/{waiting}"):
            shown = http.get(address).raise_for_status().text
            assert 'class="action"' not in shown
            assert "/report" not in shown
        assert http.get(f"/jobs/{done}/report").status_code == 403
        for address in (f"/jobs/{waiting}/cancel", "/pools/honest/quarantine"):
            assert http.post(address).status_code == 403


def test_a_divided_job_shows_its_shards_by_pool(page, site):
    job = run(site, "honest", shards=3, max_iter=2, n_init=1)
    finished = [each for each in site.operator.events(job) if each.action == "task.finished"]
    sign_in(page, site, to=f"/jobs/{job}")
    expect(page.locator("#tasks-honest .number")).to_have_text([str(len(finished)), "0", "0"])
