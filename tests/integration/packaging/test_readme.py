"""The README's commands and Python run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.paths import ROOT
from vericlust.cli import main

README = (ROOT / "README.md").read_text()
SKIPPED = "make ", "source ", "xdg-open "


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_its_make_targets_exist():
    targets = set(re.findall(r"^make (\w+)", README, re.MULTILINE))
    assert {"demo", "test"} <= targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


def test_its_commands_run(tmp_path):
    """`make demo` is `vericlust demo` after set-up, and `make test` is what is running now."""
    lines = [
        line.partition("  #")[0].strip() for block in blocks("sh") for line in block.splitlines()
    ]
    commands = [line for line in lines if line and not line.startswith(SKIPPED)]
    customers = "".join(f"C{n},{n % 3 * 100 + n % 7},{n % 11 or ''}\n" for n in range(90))
    for name in "customers.csv", "next-week.csv":
        (tmp_path / name).write_text(f"customer,balance,visits\n{customers}")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": environment, "text": True}
    background, output = [], ""
    try:
        for command in ["vericlust demo", *commands]:
            if command.startswith("vericlust up"):
                background.append(
                    subprocess.Popen(command.split(), stdout=subprocess.PIPE, **options)
                )
                assert background[-1].stdout.readline() == "ready\n"
            else:
                done = subprocess.run(command, shell=True, capture_output=True, **options)
                assert done.returncode == 0, (command, done.stderr)
                output += done.stdout
    finally:
        for process in background:
            process.terminate()
            process.communicate(timeout=60)
    assert "'lazy' is quarantined" in output
    assert "150 labels" in output
    assert (tmp_path / "result/report.html").exists()
    assert (tmp_path / "next-week/annotated.csv").exists()


def test_its_python_runs(capsys):
    (program,) = blocks("python")
    exec(program, {})
    assert capsys.readouterr().out.startswith("accepted")


def test_the_demo_says_so_when_it_has_no_redis(monkeypatch, capsys):
    monkeypatch.setattr("vericlust.cli.demo.find_redis_server", lambda: None)
    monkeypatch.setattr("vericlust.cli.demo.find_pyfhel", lambda: None)
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert "embedded, because Redis 7 is not installed" in output
    assert "'lazy' is quarantined" in output


def test_links_between_the_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, (page.name, target, anchor)
