from dshd.environment.secrets import Secrets
from tests.support.cli import docker

MEASURE = "echo ${#INDEX_TOKEN} > ~/length"


async def test_only_setup_gets_setup_env_and_neither_image_nor_log_keeps_it(place):
    litter = "mkdir -p ~/.cache; echo $INDEX_TOKEN | tee ~/.cache/pip.txt /tmp/x"
    place.configure(setup=f"{MEASURE}; {litter}")
    look = "cat ~/length; env; cat ~/.cache/* /tmp/x"

    said = await place.session().turn(look, then_test=look)

    (image,) = await place.images()
    described = docker("inspect", image["Id"]) + docker("history", "--no-trunc", image["Id"])
    assert said.startswith(f"{len(place.secret)}\n")
    assert place.setups[0].variables == ("INDEX_TOKEN",)
    assert place.secret not in said + described + repr(place.sessions[0].logged(object))


async def test_a_value_that_setup_prints_or_leaves_behind_is_not_let_through(place):
    place.configure(setup="echo token $INDEX_TOKEN; false")
    printed = await place.session().turn("true")
    place.configure(setup="echo _authToken=$INDEX_TOKEN > ~/.npmrc; chmod 0 ~/.npmrc")
    left = await place.session().turn("true")

    assert "token $INDEX_TOKEN" in printed
    assert "left a value from `setup_env` in /home/agent/.npmrc" in left
    assert not await place.images()


async def test_a_manifest_by_the_agent_gets_no_setup_env_until_the_user_commits_it(place):
    place.write({"package.json": "{}"})
    place.configure(setup=f'{MEASURE}; [ -n "$INDEX_TOKEN" ]')
    place.commit()
    session = place.session()

    own_test = await session.turn("echo '{ }' > package.json", then_test="cat ~/length")
    assert (place.root / "package.json").read_text() == "{ }\n"
    next_turn = await session.turn("echo goes on")
    next_session = await place.session().turn("cat ~/length")
    place.commit()
    committed = await place.session().turn("cat ~/length")

    assert "without `setup_env`, because package.json changed" in own_test
    assert next_turn == "goes on\n"
    assert "because an agent wrote package.json" in next_session
    assert committed == f"{len(place.secret)}\n"
    assert [bool(run.variables) for run in place.setups] == [True, False, False, True]


def test_each_form_of_a_value_is_hidden_in_output():
    secrets = Secrets(
        {"URL": "https://me:pass%40word@example.com/simple", "KEY": "line-one\nline-two"}
    )

    hidden = secrets.hide("pass@word pass%40word line-two http://you:other@example.com 1")

    assert hidden == "$URL $URL $KEY http://****@example.com 1"
