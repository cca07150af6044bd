import anyio
import pytest

from tests.support import trees

STAMP = "date +%s%N > ~/stamp"


@pytest.mark.slow
async def test_setup_runs_once_for_sessions_that_start_together_and_again_for_a_new_lock(place):
    place.write({"uv.lock": "1", "a.py": "1"})
    place.configure(setup=STAMP)
    stamps = []

    async def look():
        stamps.append(await place.session().turn("cat ~/stamp"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(look)
        tasks.start_soon(look)
    place.write({"a.py": "2"})
    await look()
    place.write({"uv.lock": "2"})
    await look()

    assert stamps[0].strip().isdigit()
    assert stamps[0] == stamps[1] == stamps[2] != stamps[3]
    assert len(place.setups) == 2
    keys = [session.key for session in place.sessions]
    assert keys[0] == keys[2] != keys[3]


async def test_what_setup_leaves_is_there_to_use_but_never_lands(place):
    place.write({".gitignore": "out/\n", "kept.txt": "mine\n", "gone.txt": "mine\n"})
    place.configure(
        setup="mkdir out node_modules; echo 1 | tee out/a node_modules/b 'made [1].lock' kept.txt;"
        "rm gone.txt"
    )
    before = trees.read(place.root)
    look = "cat out/a node_modules/b made* kept.txt gone.txt;"

    said = await place.session().turn(
        f"{look} git status --short; echo new > out.txt", then_test=f"{look} cat out.txt"
    )

    assert said == "1\n1\n1\nmine\nmine\n" * 2 + "new\n"
    assert trees.read(place.root) == before | {"out.txt": "new\n"}


async def test_a_later_session_has_todays_files_and_history(place):
    place.write({"a": "1\n", "b": "1\n"})
    place.configure('[env]\nPATH = "/x:$PATH"\nWORD = "$$5 in $HOME"', setup="true")
    place.commit("first")
    place.write({"a": "2\n"})
    look = "cat a b c 2>/dev/null; git status --short; git log --format=%s | cut -c-10"
    said = await place.session().turn("echo $WORD ${PATH%%/venv*}")
    assert said == "$5 in /home/agent /x:/opt\n"

    place.write({"a": "3\n"})
    assert await place.session().turn(look) == "3\n1\n M a\nfirst\n"
    place.write({"b": None, "c": "4\n"})
    place.commit("second")
    assert await place.session().turn(look) == "3\n4\nsecond\nfirst\n"
    assert len(await place.images()) == 1


async def test_a_file_that_is_kept_out_later_is_in_no_image_that_a_session_gets(place):
    place.write({"one": "first secret", "two": "second secret"})
    place.configure(setup="true")
    stored = "git cat-file --batch-all-objects --batch | grep -ao '[a-z]* secret' | sort"
    assert await place.session().turn(stored) == "first secret\nsecond secret\n"

    place.write({".gitignore": "one\n"})
    assert await place.session().turn(stored) == "second secret\n"
    place.write({".dshd/policy.toml": '[deny]\nread = ["two"]'})
    assert await place.session().turn(stored) == ""


async def test_a_failing_setup_ends_the_turn_with_its_last_output_and_the_cure(place):
    place.configure(setup="seq 100000; echo no such package >&2; exit 7")

    said = await place.session().turn("true")

    assert said.startswith("error: `setup` failed with exit code 7.")
    assert "  100000\n  no such package\n" in said
    assert "Mend `setup` in .dshd/config.toml" in said
    assert len(said) < 1000
    assert not await place.images()
    assert not await place.containers()


@pytest.mark.slow
async def test_an_image_with_the_past_of_a_path_that_is_now_ignored_is_not_used(place):
    place.configure(setup="true")
    for files in ({"db.yml": "canary\n"}, {"db.yml": None}):
        place.write(files)
        place.commit()
    look = "git cat-file --batch --batch-all-objects | grep -ac canary;"
    assert await place.session().turn(look, then_test=look) == "1\n1\n"
    place.write({".gitignore": "db.yml\n"})
    assert await place.session().turn(look, then_test=look) == "0\n0\n"
