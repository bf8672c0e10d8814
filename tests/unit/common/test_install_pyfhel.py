"""The installer, with a small wheel in its cache in place of a build that takes minutes."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.paths import ROOT
from vericlust_common import install_pyfhel

CONSTRAINTS = (ROOT / "constraints.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def installer(python, **variables):
    command = [python, "-P", install_pyfhel.__file__, "--json"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_it_builds_the_version_that_the_tests_passed_with():
    assert install_pyfhel.PYFHEL in CONSTRAINTS


def test_the_seed_puts_libafhel_before_seal_in_a_set_on_this_python():
    script = "print(*{'Afhel', 'seal-4.1'}, *{'seal-4.1', 'Afhel'})"
    variables = os.environ | {"PYTHONHASHSEED": install_pyfhel.HASH_SEED}
    order = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert order.split() == ["Afhel", "seal-4.1"] * 2


def test_a_wheel_that_was_built_in_another_way_is_not_reused(monkeypatch):
    folders = [install_pyfhel.wheel_folder()]
    assert install_pyfhel.wheel_folder() == folders[0]
    for name in ("PYFHEL", "HASH_SEED", "_BUILD_TOOLS", "_TOOLCHAIN"):
        monkeypatch.setattr(install_pyfhel, name, "other")
        folders.append(install_pyfhel.wheel_folder())
    monkeypatch.setenv("CXXFLAGS", "-march=native -DOTHER")
    folders.append(install_pyfhel.wheel_folder())
    assert len(set(folders)) == len(folders)


def test_a_cached_wheel_is_installed_into_an_environment_that_has_no_pip(tmp_path):
    wheel = install_pyfhel.wheel_folder() / "pyfhel-3.5.0-py3-none-any.whl"
    wheel.parent.mkdir(parents=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("Pyfhel/__init__.py", "print('cached')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: pyfhel\nVersion: 3.5.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"pyfhel-3.5.0.dist-info/{name}", text)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "v"], check=True)
    python = tmp_path / "v" / "bin" / "python"
    assert json.loads(installer(python).stdout) == {"wheel": str(wheel)}
    assert subprocess.check_output([python, "-c", "import Pyfhel"], text=True) == "cached\n"


def test_a_missing_compiler_is_named(tmp_path):
    done = installer(sys.executable, PATH=str(tmp_path))
    assert done.returncode == 1
    assert done.stderr.startswith("Not on the PATH: g++, make.")
