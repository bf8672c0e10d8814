import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.paths import ROOT

LEFTOVERS = shutil.ignore_patterns("__pycache__", "*.egg-info")


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    source = tmp_path / "source"
    expected = set()
    for folder in ("common", "services"):
        shutil.copytree(ROOT / folder, source / folder, ignore=LEFTOVERS)
        files = filter(Path.is_file, (source / folder).rglob("*"))
        expected |= {file.relative_to(source / folder).as_posix() for file in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "vericlust/py.typed" in expected
