"""What a rotation does to a stopped deployment's files, and to its receipts."""

import shutil
import sqlite3
from contextlib import closing, nullcontext
from itertools import count
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

import vericlust
from tests.paths import STORED
from vericlust import InputError
from vericlust.cli import main
from vericlust.deployment.access_rules import read_parties
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.rotation import journal
from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.credentials import Credential, OwnerCredential, read_toml
from vericlust_common.protocol.keyring import signers_among
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.protocol.renewal import successor_in


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A deployment that an earlier release made."""
    monkeypatch.setenv("VERICLUST_REDIS", f"redis://127.0.0.1:{any_free_port()}")
    return Path(shutil.copytree(STORED / "format-2/deployment", tmp_path / "cluster"))


def owner_of(root):
    return OwnerCredential.load(root / "owner.toml")


def contents(root):
    return {
        path: path.read_bytes()
        for path in root.rglob("*.*")
        if path.suffix in (".toml", ".conf", ".json")
    }


def assert_consistent(root):
    """The owner and Redis know each credential in the folder as it is now."""
    owner = owner_of(root)
    known = {
        each.party.login: owner.current(each.party) for each in read_parties(owner, root, None)
    }
    for path in [root / "client.toml", root / "verifier.toml", *root.glob("pools/*.toml")]:
        credential = read_toml(path, Credential, "")
        assert known[credential.login] == (credential.party(), credential.generation)
        assert (credential.keys.owner, credential.redis) == (owner.keys.owner, owner.redis)
        assert credential.deployment_id == owner.deployment_id
    users = [
        line for line in (root / "redis/redis.conf").read_text().splitlines() if line[:5] == "user "
    ]
    assert len(users) == 3
    assert users[2] in vericlust.acl(root).lines
    assert users[1].split()[1] == owner.user


def signed_again(receipt, key, **changes):
    fields = canonical.loads(receipt.to_json()) | msgspec.to_builtins(changes)
    del fields["signature"]
    signature = signing.sign(key, b"vericlust receipt\n" + canonical.dumps(fields))
    return Receipt.from_json(msgspec.json.encode(fields | {"signature": signature}))


def check(receipt, root, keys=None):
    (file := root.parent / "receipt.json").write_bytes(receipt.to_json())
    return vericlust.verify_receipt(file, keys or root)


@pytest.fixture
def receipt():
    return Receipt.from_json((STORED / "format-2/result/receipt.json").read_bytes())


def test_only_the_named_logins_change_and_an_operators_settings_stay(root):
    with (root / "redis/redis.conf").open("a") as configuration:
        configuration.write("maxclients 77")
    before, first = contents(root), owner_of(root)
    done = vericlust.rotate(root, pools="lazy")
    assert not done.in_effect
    changed = {path.name for path, text in before.items() if path.read_bytes() != text}
    assert changed == {"owner.toml", "lazy.toml"}
    for options in (
        {"clients": ["operator"]},
        {"verifier": True},
        {"host": "db.example"},
        {"all": True},
    ):
        vericlust.rotate(root, **options)
        assert_consistent(root)
    assert owner_of(root).deployment_id == first.deployment_id
    assert owner_of(root).redis.address.startswith("rediss://db.example:")
    configuration = (root / "redis/redis.conf").read_text()
    assert all(line in configuration for line in ("maxclients 77\n", "\nport 0\n", "bind * -::*"))
    assert {"pool:lazy", "pool:lazy@2", "owner@1"} <= set(vericlust.acl(root).deleted)


def test_a_rotation_that_is_cut_off_at_any_write_is_finished_by_running_it_again(root, monkeypatch):
    pristine = Path(shutil.copytree(root, root.with_name("pristine")))
    for last in count():
        writes = count()

        def sync(path, writes=writes, last=last):
            if next(writes) == last:
                raise KeyboardInterrupt

        shutil.rmtree(root)
        shutil.copytree(pristine, root)
        before = contents(root)
        monkeypatch.setattr(journal, "sync", sync)
        try:
            vericlust.rotate(root, host="db.example")
            break
        except KeyboardInterrupt:
            pass
        if journal.Journal(root).half_installed:
            with pytest.raises(InputError, match="a rotation is replacing files"):
                vericlust.backup(root, root.with_name("backup.zip"))
        if (root / "rotation").exists():
            vericlust.rotate(root)
            assert owner_of(root).generation == 1
        else:
            assert all(path.read_bytes() == text for path, text in before.items())
        assert_consistent(root)
    assert last > 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "no rotation is under way"),
        (["--pool", "nobody"], "there is no pool:nobody"),
        (["--client", "operator", "--leaked"], "needs --all"),
        (["--host", "a b"], "only a host name"),
        (["--ca", "file"], "--ca is for a shared Redis"),
        (["--all", "--state", "nowhere"], "no ledger in nowhere"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(root, capsys, options, cause):
    before = contents(root)
    assert main(["rotate", str(root), *options]) == 2
    assert cause in capsys.readouterr().err
    assert contents(root) == before


def test_a_prepared_rotation_replaces_nothing_and_is_not_overwritten(root):
    before = owner_of(root)
    vericlust.rotate(root, all=True, prepare=True)
    assert owner_of(root) == before
    with pytest.raises(InputError, match="a rotation is prepared"):
        vericlust.rotate(root, pools=["lazy"])


@pytest.mark.parametrize(
    ("options", "role", "refused"),
    [
        ({"all": True}, "pool", True),
        ({"verifier": True}, "submitter", True),
        ({"verifier": True}, "pool", False),
        ({"pools": ["lazy"]}, "submitter", False),
    ],
)
def test_a_prepared_rotation_does_not_cut_off_a_later_login(root, options, role, refused):
    before = owner_of(root)
    vericlust.rotate(root, prepare=True, **options)
    late = before.issue_to(role, "late").party()
    with closing(sqlite3.connect(root / "state/ledger.sqlite")) as ledger, ledger:
        ledger.execute(
            "INSERT INTO parties (login, party) VALUES (?, ?)",
            (late.login, msgspec.msgpack.encode(late)),
        )
    with (
        pytest.raises(InputError, match=f"no files for {late.login}") if refused else nullcontext()
    ):
        vericlust.rotate(root)
    assert (owner_of(root) == before) == refused


def test_the_old_logins_of_an_unfinished_rotation_are_remembered_through_the_next(root):
    vericlust.rotate(root, pools=["lazy"])
    assert [each.user for each in journal.Journal(root).revoked()] == ["pool:lazy"]
    vericlust.rotate(root, all=True)
    users = {each.user for each in journal.Journal(root).revoked()}
    assert users == set(vericlust.acl(root).deleted)


def test_a_service_follows_only_a_later_credential_of_its_own_login(root):
    old = Credential.load(root / "pools/lazy.toml", "pool")
    vericlust.rotate(root, all=True)
    new = successor_in(root / "pools/lazy.toml", old)
    assert new.generation == 1
    assert successor_in(root / "pools/honest.toml", old) is None
    assert successor_in(STORED / "format-2/deployment/pools/lazy.toml", new) is None


def test_a_login_that_was_added_anew_is_not_overridden_by_its_namesakes_rotation(root):
    vericlust.rotate(root, pools=["lazy"])
    owner = owner_of(root)
    added = owner.issue_to("pool", "lazy").party()
    assert owner.current(added) == (added, 0)


def test_retired_keys_vouch_for_all_and_leaked_keys_only_for_what_the_owner_held(root, receipt):
    forged = signed_again(receipt, owner_of(root).signing_key, owner_seconds=1)
    vericlust.rotate(root, all=True)
    assert "cannot show that it was signed before" in check(receipt, root).not_covered[-1]
    assert check(forged, root)

    vericlust.rotate(root, all=True, leaked=True)
    (root / "state/ledger.sqlite").unlink()  # The list outlasts the ledger and later rotations.
    shutil.rmtree(root / "started")
    vericlust.rotate(root, verifier=True)
    assert check(receipt, root)
    assert "not among the receipts" in check(forged, root).problem
    keyring = Credential.load(root / "client.toml", "operator").keyring
    assert "public-keys.json" in check(forged, root, keyring).problem


def test_a_verdict_from_before_a_rotation_counts_only_if_its_key_was_the_deployments(root, receipt):
    vericlust.rotate(root, all=True)
    owner = owner_of(root)
    earlier = signers_among([owner.keys.verifier, receipt.keys.verifier], receipt.verdicts)
    assert earlier == (receipt.keys.verifier,)
    for verifiers, problem in [
        (earlier, ""),
        ((), "the verifier's signature does not match its contents"),
        ((*earlier, bytes(32)), "it was signed with the keys of another deployment"),
    ]:
        keys = replace(owner.keys, earlier_verifiers=verifiers)
        assert check(signed_again(receipt, owner.signing_key, keys=keys), root).problem == problem


def test_an_earlier_backup_restores_without_bringing_revoked_secrets_back(root):
    vericlust.rotate(root, all=True)
    rotated = owner_of(root)
    (root / "state/ledger.sqlite").unlink()
    assert vericlust.restore(STORED / "format-2/backup.zip", root).jobs == 2
    assert owner_of(root) == rotated
    assert_consistent(root)


def test_a_restore_warns_that_clients_get_their_earlier_pools_back(tmp_path, capsys):
    assert main(["restore", str(STORED / "format-2/backup.zip"), str(tmp_path)]) == 0
    assert "the pools and limits that it had then" in capsys.readouterr().err


def test_stored_credentials_and_keys_from_after_a_rotation_still_open():
    folder = STORED / "credentials-2"
    owner, operator = owner_of(folder), Credential.load(folder / "client.toml", "operator")
    assert operator.user == f"{owner.redis.prefix}client:operator@5"
    assert (operator.party(), 5) in map(owner.current, owner.parties)
    found = vericlust.verify_receipt(folder, folder)
    assert found.accepted
    assert found.receipt.keys.earlier_verifiers == (owner.retired[0].verifier,)


def test_a_client_is_rotated_where_the_folder_has_no_files_for_redis(root):
    shutil.rmtree(root / "redis")
    vericlust.rotate(root, clients=["operator"])
    assert Credential.load(root / "client.toml", "operator").generation == 1
