"""Hunks, the state of each file, whose change a conflict met, and what to install."""

import random

import pytest

from dshd.wire.errors import Conflict, UsageError
from dshd.wire.events.session import InboxQueued
from dshd.wire.events.workspace import whose
from dshd.workspace.diffs import patches
from dshd.workspace.hunks import read_hunks, split_at
from dshd.workspace.trees import FILE, Delta, Entry
from tests.support.trees import Link, commit, git, read, write

LONG = "".join(f"{number}\n" for number in range(100, 140))


def changed(*numbers, to="x"):
    return "".join(f"{n}{to * (n in numbers)}\n" for n in range(100, 140))


async def states(session):
    files = await session.changes.review(None)
    return {
        (f.path, f.state): [line for h in f.hunks for line in h.lines if line[0] == "+"]
        for f in files
    }


async def hunks(session, state):
    return [h for f in await session.changes.review(None) if f.state == state for h in f.hunks]


async def test_hunks_are_taken_dropped_undone_and_restored_one_by_one(session, root):
    commit(root, {"long": LONG})
    await session.turn({"long": changed(101, 110, 112, 125, 135)})
    changes, (first, pair, third, _) = session.changes, await hunks(session, "held")

    wanted = await changes.requested({}, [first.id, pair.parts[1].id, third.id])
    await changes.land(wanted, whole=False)
    assert read(root)["long"] == changed(101, 112, 125)
    assert session.events("landed")[-1].partly == ("long",)
    with pytest.raises(Conflict, match="no longer those"):
        await changes.discard(hunks=[pair.parts[0].id])

    await changes.discard(hunks=[(await hunks(session, "held"))[0].id])
    write(root, {"long": changed(101, 112, 125, 118)})
    await changes.undo(hunks=[(await hunks(session, "landed"))[0].id])
    assert read(root)["long"] == changed(112, 118, 125)
    assert await states(session) == {
        ("long", "held"): ["+135x"],
        ("long", "landed"): ["+112x", "+125x"],
        ("long", "undone"): ["+101x"],
    }

    await session.land()
    await changes.land(await changes.requested({}), whole=False)
    assert read(root)["long"] == changed(101, 112, 118, 125, 135)
    await session.begin()
    assert (await session.files())["long"] == read(root)["long"]
    assert (await states(session)).keys() == {("long", "landed")}


async def test_what_cannot_be_split_has_no_ids_and_an_undone_file_says_so(session, root):
    commit(root, {"long": LONG, "was-file": "f\n"})
    files = {"long": None, "moved": changed(101), "new": "n\n", "bin": b"\0", "was-file": Link("x")}
    await session.turn(files)
    found = {file.path: file for file in await session.changes.review(None)}
    assert found.keys() == files.keys() - {"long"}
    assert (found["moved"].renamed_from, found["bin"].hunks) == ("long", ())
    assert [hunk.id for file in found.values() for hunk in file.hunks] == [None] * 4
    with pytest.raises(UsageError):
        await session.changes.requested({}, ["new"])

    await session.deliver("copy", ["new"])
    assert {path for path, state in await states(session) if state == "branch"} == {"new"}
    await session.land()
    await session.changes.undo(["new"])
    assert {path for path, state in await states(session) if state != "landed"} == {"new"}
    assert (await states(session))["new", "undone"] == ["+n"]


@pytest.mark.parametrize("seed", range(3))
async def test_any_hunks_and_then_the_rest_make_the_whole_change(session, seed):
    await session.begin()
    store, chance = session.project.store, random.Random(seed)
    pieces = [b"a\n", b"b\r\n", b"\n", b"@@ -1 +1 @@\n", b"\\ x\n", b"\xff\r\x0c\n", b"-- a\n"]

    def entry(lines):
        return Entry(FILE, store.write(b"".join(lines) + chance.choice([b"", b"end"])))

    deltas = {}
    for number in range(6):
        old = chance.choices(pieces, k=chance.randrange(40))
        new = [p for line in old for p in chance.choice([[line]] * 8 + [[], [line, b"new\n"]])]
        deltas[f"file {number}"] = Delta(entry(old), entry(new))
    ids, sizes = [], {}
    for file, patch in patches(store, *store.of_deltas(deltas)):
        runs = [p for h in read_hunks(patch, file.path, deltas[file.path]) for p in h.parts or [h]]
        some = chance.sample(runs, chance.randint(1, len(runs)))
        ids += (run.id for run in some)
        signs = [line[0] for run in some for line in run.lines]
        sizes[file.path] = signs.count("+") - signs.count("-")

    split = split_at(store, deltas, ids)

    with store.reader() as blob:
        for path, growth in sizes.items():
            sides = *deltas[path], split.taken[path].new, split.rest[path].new
            old, new, taken, rest = (blob(side.blob) for side in sides)
            assert sorted(taken + rest) == sorted(old + new)
            lines = [text.count(b"\n") + (text[-1:] not in b"\n") for text in (taken, old)]
            assert lines[0] - lines[1] == growth


async def test_a_conflict_says_whose_change_it_met(rig, root):
    names = ("by-commit", "by-edit", "by-session", "edited-over")
    commit(root, dict.fromkeys(names, LONG))
    session, other = rig.session(root), rig.session(root)
    other.log.append(InboxQueued(lane="followup", text="Tidy\nup"))
    await session.turn(dict.fromkeys(names, changed(105)))

    elsewhere, same = changed(130, to="o"), changed(105, to="o")
    await other.land({"by-session": same, "edited-over": same, "by-edit": elsewhere})
    write(root, {"by-commit": changed(105, to="c")})
    git(root, "commit", "-qm", "Mine", "by-commit")
    write(root, {"by-commit": changed(105, 130, to="c"), "edited-over": changed(105, to="u")})
    write(root, {"by-edit": elsewhere.replace("105", "u"), "by-session": same.replace("130", "u")})
    await rig.store.sync()

    assert whose((await session.land()).met) == (
        f'Nothing was written, since commit {git(root, "rev-parse", "HEAD")[:12]} ("Mine") '
        "conflicts in: by-commit; your own edits conflict in: by-edit, edited-over; "
        f'the work of session {other.log.id} ("Tidy up") conflicts in: by-session.'
    )


async def test_a_landing_says_what_to_install_only_if_dependencies_changed(session, root):
    project = '[project]\ndependencies = ["a"]\n'
    commit(
        root, {"web/pnpm-lock.yaml": "", "web/app/package.json": "{}", "pyproject.toml": project}
    )
    settings = {"pyproject.toml": f"{project}[tool.x]\ny = 1\n", "web/app/package.json": '{"a": 1}'}
    assert (await session.land(settings)).notes == ()

    landing = await session.land(
        {
            "pyproject.toml": project.replace('"a"', '"b"'),
            "requirements-dev.txt": "c\n",
            "web/app/package.json": '\ufeff{"devDependencies": {"d": "1"}}',
        }
    )
    assert landing.notes == (
        "pyproject.toml changed, so run `pip install -e .`.",
        "requirements-dev.txt changed, so run `pip install -r requirements-dev.txt`.",
        "web/app/package.json changed, so run `pnpm install` in web.",
    )


async def test_a_removal_is_taken_without_the_folder_that_replaces_the_file(session, root):
    await session.turn({"a.txt": None, "a.txt/x": "x", "a.txt/y": "y"})
    removal, *others = await session.changes.review(None)
    assert [file.path for file in others] == ["a.txt/x", "a.txt/y"]

    wanted = await session.changes.requested({"a.txt/y": "a.txt/y"}, [removal.id])
    await session.changes.land(wanted, whole=False)

    assert (read(root / "a.txt"), await session.held()) == ({"y": "y"}, ("a.txt/x",))
