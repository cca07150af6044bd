"""What was left out stays out, and so do its copies."""

import os

import pytest

from dshd.wire.errors import DshdError
from dshd.workspace import Scope
from dshd.workspace import left_out as left_out_module
from dshd.workspace.omissions import looks_secret
from dshd.workspace.secrets import SecretDetector
from dshd.workspace.snapshot_repo import delete_store
from tests.support.trees import Link, commit, git, write
from tests.workspace.rig import left_out, nothing

ENV = "# Local\nDEBUG=true\nDB_PASSWORD=swordfish\nAPI_TOKEN=tok-4f9a1c77e2b3d6\nPORT=8000\n"
PLAN = "".join(f"Step {n} of the plan is to buy company {n}.\n" for n in range(9))
BODY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz"
KEY = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("OPENSSH PRIVATE KEY", BODY)


@pytest.fixture
def scan(rig, root):
    """The paths that a new session would get, and why it would not get the others."""

    def scan(**scope):
        project = rig.projects[root]
        found = project.host.scan(Scope(**{"hidden": nothing} | scope), None)
        return project.store.entries(found.tree).keys(), found.omitted

    return scan


@pytest.mark.parametrize("how", ["checkout", "undo", "stash"])
async def test_a_path_stays_out_and_is_named_when_its_rule_goes(rig, session, root, how):
    git(root, "branch", "older")
    write(root, {".gitignore": "db.yml\ndumps/\n", "src/db.yml": "p", "dumps/a/1.sql": "d"})
    if how == "checkout":
        commit(root, {})
    await session.begin()
    commands = {"checkout": "checkout -q older", "undo": "checkout -q .", "stash": "stash -q"}
    git(write(root, {"dumps/2.sql": "d"}), *commands[how].split())

    for each in (session, rig.session(root)):
        named = left_out((await each.begin()).left_out)
        assert named == {"ignored": ["dumps/2.sql", "dumps/a/1.sql", "src/db.yml"]}
        assert (await each.files()).keys() == {".gitignore", "a.txt", "src/b.txt"}


async def test_it_outlasts_the_snapshots_and_an_absence_until_included_or_tracked(rig, root, scan):
    write(root, {"x.log": "x"})
    scan()
    write(root, {".gitignore": "", "x.log": None})
    scan()
    delete_store(rig.projects[root].store.folder)
    write(root, {"x.log": "x"})
    assert scan()[1] == {"x.log": "ignored"}
    assert "x.log" in scan(include=("x.log",))[0]
    git(root, "add", "x.log")
    assert "x.log" in scan()[0]


async def test_a_folder_is_not_remembered_for_having_had_only_ignored_files(root, scan):
    write(root, {"logs/deep/x.log": "x"})
    scan()
    write(root, {"logs/README": "r", "logs/deep/parse.py": "p"})
    assert scan()[0] >= {"logs/README", "logs/deep/parse.py"}


async def test_new_files_come_in_from_a_folder_once_the_user_tracks_one_there(root, scan):
    write(root, {"build/old": "o", "build/make.py": "m"})
    scan()
    git(write(root, {".gitignore": ""}), "add", "build/make.py")
    scan()
    write(root, {"build/new.py": "n"})
    assert scan()[1] == {"build/old": "ignored"}


async def test_what_the_agent_makes_there_comes_in_until_the_user_edits_it(session, root, scan):
    write(root, {"build/old": "o"})
    await session.land({".gitignore": ""})
    await session.land({"build/new.py": "n"})
    assert "build/new.py" in scan()[0]
    write(root, {"build/new.py": "private"})
    assert scan()[1].keys() == {"build/old", "build/new.py"}


async def test_a_landed_rule_exposes_no_file_that_was_made_during_the_turn(session, root, scan):
    await session.turn({".gitignore": ""})
    write(root, {"late.log": "l"})
    await session.land()
    assert scan()[1] == {"late.log": "ignored"}


async def test_only_so_many_absent_paths_are_remembered(root, scan, monkeypatch):
    monkeypatch.setattr(left_out_module, "_MOST_ABSENT", 1)
    for files in ({"stays.log": "", "1.log": ""}, {"2.log": ""}, {"1.log": None, "2.log": None}):
        write(root, files)
        scan()
    write(root, {".gitignore": "", "1.log": "", "2.log": ""})
    assert scan()[1].keys() == {"stays.log", "2.log"}


async def test_a_damaged_memory_stops_the_copy(rig, root, scan):
    write(root, {"x.log": "x"})
    scan()
    next(rig.state.glob("left-out/*")).write_text("[{")
    with pytest.raises(DshdError, match="is damaged"):
        scan()


async def test_the_host_says_which_of_its_files_are_left_out(rig, root, scan):
    commit(root, {"fixture.pem": "tracked"})
    write(root, {"x.log": "", ".env": ENV, "notes": ENV, "node_modules/m": "", "plain": "p"})
    scan()
    write(root, {".gitignore": ""})
    asked = ["x.log", ".env", "notes", "node_modules/m", "plain", "fixture.pem", "no.pem", "a.txt"]
    assert rig.projects[root].host.left_out(Scope(hidden="a.txt".__eq__), asked) == {
        "x.log": "ignored",
        ".env": "secret",
        "notes": "secret",
        "node_modules/m": "litter",
        "a.txt": "denied",
    }


@pytest.mark.parametrize(
    "name",
    [
        *(".env~", "#.env#", ".#.env", ".env copy", ".env copy 2", "Copy of .env", "..env.swp"),
        *("secrets.json.bak", "secrets.json.bak.1", "secrets.json.~2~", ".secrets.json.swo"),
        *("secrets copy.json", "secrets - Copy.json", "credentials (1).json", "secrets.old.yml"),
        *(".history/.env_20260102150405", ".history/a/secrets_20260102150405.json", ".env_prod"),
        *("a/server.key.orig", "prod.env.2026-01-02", ".npmrc.save", ".server.pem.un~"),
    ],
)
def test_a_copy_of_a_secret_is_known_by_its_name(name):
    assert looks_secret(name)


@pytest.mark.parametrize(
    "name",
    [
        *(".env.example", ".env.local.sample", ".env_example", "secrets.py", "secrets.py.bak"),
        *("secret_copy.py", "app.env.ts", "env.old.js", "id_rsa.pub", "main.py~", "~", "#", ".bak"),
    ],
)
def test_other_names_are_no_secrets(name):
    assert not looks_secret(name)


def is_plan(path):
    return path.startswith("private/")


SOURCES = {
    ".gitignore": "db.yml\nsecrets/\n",
    ".env": ENV,
    "conf/db.yml": "host: db\npassword: 'c0rrect-h0rse'\n",
    "secrets/deploy": "one-long-passphrase\n",
    "private/plan.md": PLAN,
    "private/blob": b"\0\1\2" * 400_000,
    "private/__init__.py": "",
}


async def test_copies_are_left_out_by_their_content_and_never_stored(rig, root, scan):
    copies = {
        "same": ENV,
        "windows": ENV.replace("\n", "\r\n").encode("utf-16"),
        "older": "DB_PASSWORD = 'swordfish'\nOTHER=1\n",
        "call.sh": "curl -H 'Authorization: Bearer tok-4f9a1c77e2b3d6'",
        ".env.sample": ENV,
        "conf/db.yml~": "an older one",
        ".history/conf/db_20260102150405.yml": "an older one",
        "private.md": PLAN.replace("Step 3", "Stage 3").replace("\n", "\r\n"),
        "staging.yml": "url: postgres://app:c0rrect-h0rse@db/app\n",
        "phrase": "one-long-passphrase",
        "blob": SOURCES["private/blob"],
        "deploy": KEY,
        "account.json": '{"private_key": "' + KEY.replace("\n", "\\n") + '"}',
    }
    write(root, SOURCES | copies)

    taken, omitted = scan(hidden=is_plan)

    assert taken == {".gitignore", "a.txt", "src/b.txt"}
    assert {path for path in omitted if omitted[path] == "secret"} == {".env", *copies}
    stored = git(
        rig.projects[root].store.folder, "cat-file", "--batch-check", "--batch-all-objects"
    )
    assert stored.count("blob") == 3


async def test_ordinary_files_are_not_taken_for_copies(root, scan):
    commit(root, {"compose.yml": "SECRET_KEY: local-dev-key-1"})
    certificate = f"-----BEGIN CERTIFICATE-----\n{BODY[::-1]}\n-----END CERTIFICATE-----\n"
    ordinary = {
        ".env.example": ENV.replace("tok-4f9a1c77e2b3d6", ""),
        "defaults": "# Local\nDEBUG=true\nDB_PASSWORD=\nAPI_TOKEN=\nPORT=8000\n",
        "fish.py": "kinds = ['swordfish']\nDB_PASSWORD = os.environ['DB_PASSWORD']\nDEBUG=true\n",
        "pem.py": 'HEADER = "-----BEGIN RSA PRIVATE KEY-----"\n' + f'SAMPLE = "{BODY}"\n',
        "test_app.py": "SECRET_KEY = 'local-dev-key-1'\nMODEL = 'some-model-20260102'\n",
        "quote.md": "Step 1 of the plan is to buy company 1.\n",
        "pkg/__init__.py": "",
        "conf/db2.yml": "host: db\n",
        "README": "Log in at https://user:password@host, as admin with password123.\n",
        "ca.crt": certificate,
        "link": Link(".env"),
    }
    more = {".env.local": "SECRET_KEY=local-dev-key-1\nMODEL=some-model-20260102\n"}
    more |= {".envrc": "URL=db://user:password@db\nPASS=password123", "a.pem": KEY + certificate}
    write(root, SOURCES | more | ordinary)
    assert scan(hidden=is_plan)[0] >= ordinary.keys()


async def test_a_secret_file_that_the_agent_wrote_makes_no_secret_of_its_code(session, scan):
    await session.land({".env": ENV, "settings.py": "DEFAULT = 'tok-4f9a1c77e2b3d6'"})
    assert scan()[1] == {".env": "secret"}


async def test_a_file_is_read_again_only_when_it_or_the_secrets_change(root, scan, monkeypatch):
    monkeypatch.setattr("dshd.workspace.portable.index._RECENT_SECONDS", -9)
    write(root, {"early": ENV, "later": "harmless", "same": "harmless"})
    os.utime(root / "later", (1, 1))
    assert "early" in scan()[0]
    write(root, {".env": ENV})
    assert "early" not in scan()[0]

    looked_at, catches = [], SecretDetector.catches
    monkeypatch.setattr(
        SecretDetector, "catches", lambda s, p: looked_at.append(p) or catches(s, p)
    )
    write(root, {"later": ENV})
    assert "later" not in scan()[0]
    assert looked_at == ["later"]


async def test_a_secret_that_appears_between_turns_is_named(session, root):
    await session.begin()
    write(root, {".env~": ENV, "x.log": "x"})
    assert left_out((await session.begin()).left_out) == {"secret": [".env~"]}


async def test_each_session_names_a_secret_once_whichever_scan_saw_it_first(rig, session, root):
    other = rig.session(root)
    await other.begin()
    await session.turn({"new": "n"})
    write(root, {".env": ENV})
    await session.apply(["new"], whole=True)
    for each in (session, other):
        assert left_out((await each.begin()).left_out) == {"secret": [".env"]}
        assert not (await each.begin()).left_out


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("conf", "config", "config/prod.yml"),
        ("conf/prod.yml", "live.yml", "live.yml"),
        ("data", "conf/rows", "conf/rows/2026/a.csv"),
        (".env", "settings", "settings"),
    ],
)
async def test_a_left_out_file_stays_out_when_it_or_its_folder_is_moved(root, scan, old, new, left):
    commit(root, {".gitignore": "/conf/prod.yml\n/data/\n"})
    write(root, {"conf/prod.yml": "p", "conf/app.py": "a", "data/2026/a.csv": "c", ".env": "e"})
    before = len(scan()[0])
    (root / old).rename(root / new)
    for _ in range(2):
        taken, omitted = scan()
        assert left in omitted
        assert len(taken) == before


async def test_a_new_file_is_not_taken_for_a_deleted_one_whose_inode_it_has(root, scan):
    os.utime(write(root, {"x.log": "x"}) / "x.log", (1, 1))
    scan()
    (root / "x.log").rename(root / "new.py")
    write(root, {"new.py": "n"})
    assert "new.py" in scan()[0]


async def test_a_tracked_secret_is_left_out_while_it_has_what_git_was_not_given(
    session, root, scan
):
    commit(root, {".env": "API_TOKEN=\n", "test.pem": "fixture\n"})
    await session.begin()
    write(root, {".env": ENV, "test.pem": "fixture\r\n", "call.sh": "tok-4f9a1c77e2b3d6"})
    assert left_out((await session.begin()).left_out) == {"secret": [".env", "call.sh"]}
    assert git(await session.folder(), "log", "-p", "--all").count("swordfish") == 0

    await session.land({".env": "API_TOKEN=guess\n", "new": "n"})
    assert (root / ".env").read_text() == ENV
    assert (root / "new").exists()

    assert ".env" in scan(include=(".env",))[0]
    git(root, "add", ".env")
    assert ".env" in scan()[0]


async def test_the_agent_keeps_its_own_edit_of_a_tracked_secret(session, root):
    commit(root, {".env": "A=\n"})
    for text in ("A=\nB=\n", "A=\nB=\nC=\n"):
        assert not (await session.land({".env": text})).conflicts
        assert (root / ".env").read_text() == text


async def test_a_held_edit_to_a_file_that_becomes_ignored_is_named(session, root):
    write(root, {"db.yml": "canary\n"})
    await session.turn({"db.yml": "canary\nport: 1\n"})
    write(root, {".gitignore": "db.yml\n"})
    (clash,) = (await session.begin()).clashes
    files = await session.files()
    assert clash.path == "db.yml"
    assert "cannot land" in files[clash.set_aside]
    assert "canary" not in "".join(files.values())
    assert not await session.held()


@pytest.mark.parametrize(("denied", "kept_out"), [("hr/pay.csv", 1), ("hr/", 2)])
async def test_a_denied_file_stays_out_when_its_folder_is_renamed(root, scan, denied, kept_out):
    commit(root, {"hr/pay.csv": "1", "hr/rota.csv": "2"})
    rules = {"hidden": lambda path: path.startswith(denied)}
    scan(**rules)
    (root / "hr").rename(root / "people")

    secret = sorted(path for path, why in scan(**rules)[1].items() if why == "secret")
    assert secret == ["people/pay.csv", "people/rota.csv"][:kept_out]
    git(root, "add", "people")
    assert "people/pay.csv" in scan(**rules)[0]
