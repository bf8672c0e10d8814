import stat

import pytest

from vericlust.cli import COMMANDS, main
from vericlust.deployment.creation import any_free_port


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_explains_itself(command, capsys):
    assert main([command, "--help"]) == 0
    assert "Usage" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cluster"], "no command 'cluster'"),
        (["jobs"], "--deployment"),
        (["pool"], "--deployment"),
        (["jobs", "--deployment", "/no/such"], "vericlust init"),
        (["up", "/no/such"], "vericlust init"),
        (["worker", __file__], "not a pool's credential"),
        (["prune", "--deployment", ".", "--older-than", "30"], "as in 30d"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(arguments, message, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_crash_of_ours_is_status_3_without_a_traceback(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("vericlust.cli.deploy.create_deployment", lambda *_: 1 / 0)
    assert main(["init", str(tmp_path)]) == 3
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_an_unreachable_redis_is_status_3(tmp_path, capsys):
    assert main(["init", str(tmp_path), "--port", str(any_free_port())]) == 0
    assert main(["jobs", "--deployment", str(tmp_path)]) == 3
    assert "cannot reach Redis" in capsys.readouterr().err


def test_secrets_are_private_and_never_overwritten(tmp_path, capsys):
    assert main(["init", str(tmp_path), "--tls"]) == 0
    secrets = ["owner.toml", "verifier.toml", "client.toml", "pools/a.toml", "redis/redis.key"]
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in secrets} == {0o600}
    before = (tmp_path / "owner.toml").read_bytes()
    assert main(["init", str(tmp_path)]) == 2
    assert (tmp_path / "owner.toml").read_bytes() == before
    assert main(["worker", str(tmp_path / "verifier.toml")]) == 2
    assert "credential of a verifier" in capsys.readouterr().err


def test_redis_leaves_loopback_only_when_asked_and_then_only_with_tls(tmp_path):
    main(["init", str(tmp_path / "local")])
    assert "bind 127.0.0.1\n" in (tmp_path / "local/redis/redis.conf").read_text()
    main(["init", str(tmp_path / "remote"), "--host", "owner.example"])
    assert "\nport 0\ntls-port" in (tmp_path / "remote/redis/redis.conf").read_text()


def test_a_refused_init_leaves_nothing_half_made(tmp_path):
    assert main(["init", str(tmp_path), "--pools", "a,b c"]) == 2
    assert list(tmp_path.iterdir()) == []
