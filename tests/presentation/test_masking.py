"""Credentials stay out of a shared session, and all else stays readable."""

import json
import random
import string

import pytest

from dshd.llm.scripted import Reply
from dshd.presentation.masking import MASK, Masker
from tests.support.harness import bash


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def mask(log, env):
    masker = Masker(env)
    return masker.mask(log), len(masker.masked)


HEX = made_up(32, "0123456789abcdef")
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("export DB_PASSWORD=@ && make", "swordfish"),
        ("+STRIPE_KEY=@\r\n", HEX),
        ("     3\tAPI_TOKEN='@'", "two words"),
        ('{"clientSecret": "@", "id": 1}', "s3cr3t!"),
        ('api_key: str = "@"', HEX),
        ('os.environ["API_KEY"] = "@"', HEX),
        ("db:\n  password: @\n  port: 5432", "swordfish"),
        ("aws_secret_access_key = @", "abc/123+def"),
        ("//registry.example.test/:_authToken=@", HEX),
        ("psql --password @ shop", "swordfish"),
        ("postgres://shop:@@db:5432/shop", "p@ss"),
        ("https://example.test/a?access_token=@&page=2", HEX),
        ("curl -H 'Authorization: Bearer @' x", HEX),
        ("Authorization: Basic @", "dXNlcjpwYXNz"),
        ("curl -s -u me:@ x", "swordfish"),
        ("> Cookie: @\n", f"sid={HEX}; a=b"),
        ("< set-cookie: @\r\n", f"session={HEX}; Path=/; HttpOnly"),
        ("> X-Api-Key: @\r\n> Accept: */*", HEX),
        ("> x-auth-token: @\r\n", "SwordFishTrombone"),
        ("> Authorization: @\r\n", HEX),
        ("> Authorization: ApiKey @\r\n", HEX),
        ("* [HTTP/2] [1] [private-token: @]", HEX),
        ("< Location: https://example.test/a?X-Amz-Signature=@&b=1", HEX),
        ("https://example.test/a?sv=2024&sig=@", "ab%2Bcd12ef%3D"),
        ("https://example.test/a?key=@&b=1", HEX),
        ("_auth=@\nalways-auth=true", "dXNlcjpwYXNz"),
        ("//registry.example.test/:_password=@\n", "cGFzcwZA"),
        ("PGPASSWORD=@\nHOME=/root", "hunter"),
        ("HOME=/root\nDB_PASSWORD=@\nA=1", "correct horse battery"),
        ("DB_PASSWORD=@\n", "p4(ss'w0rd"),
        ("DB_PASSWORD=@\n", "*Xk29!pq"),
        ("JWT_SECRET_PROD=@\n", HEX),
        ('declare -x SMTP_PASS="@"', "hunter"),
        ("SENTRY_DSN=https://@@errors.example.test/42", HEX),
        ("redis://:@@cache:6379/0", "swordfish"),
        ("amqp://me:@@queue/", "ab/cd+9x"),
        ("shop:@@tcp(db:3306)/shop", "swordfish"),
        ("Server=db;User Id=sa;Password=@;Encrypt=true", "SwordFish"),
        ("Driver={SQL};Uid=sa;Pwd=@;", "SwordFish"),
        ("AccountName=a;AccountKey=@;EndpointSuffix=example.test", made_up(86) + "=="),
        ("host=db user=shop password=@ dbname=shop", "swordfish"),
        ("jdbc:postgresql://db/shop?user=me&password=@&ssl=true", "swordfish"),
        ("mysql -u root -p@ shop", "swordfish"),
        ("sshpass -p @ ssh host", "swordfish"),
        ("machine example.test login me password @\n", "swordfish"),
        ("db.example.test:5432:shop:me:@\n", "swordfish"),
        ('{"auths": {"example.test": {"auth": "@"}}}', "dXNlcjpwYXNz"),
        ("<password>@</password>", "swordfish"),
        ("- name: DB_PASSWORD\n  value: @\n", "swordfish"),
        ("    client-key-data: @\n", made_up(900)),
        ("using @.", "ghp_" + made_up(36)),
        ("using @", "sk-" + HEX),
        ("using @", "AKIA" + made_up(16, string.ascii_uppercase)),
        ("using @", f"eyJ{made_up(20)}.eyJ{made_up(30)}.{made_up(43)}"),
        ("of no known issuer: @", made_up(40)),
        (f"{KEY}\n@\n-----END OPENSSH PRIVATE KEY-----", f"{made_up(70)}\nabcd=="),
        (f"+{KEY}\n@\n", f"+{made_up(70)}\n+abcd"),
    ],
)
def test_a_credential_is_masked(around, secret):
    """The secret goes in place of the first @."""
    before, _, after = around.partition("@")
    assert mask(before + secret + after, {}) == (before + MASK + after, 1)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {made_up(40, '0123456789abcdef')} id 123e4567-e89b-12d3-a456-426614174000",
        f'"integrity": "sha512-{made_up(86)}==" h1:{made_up(43)}= SHA256:{made_up(43)}',
        "token = lexer.next_token()\npassword = form.password\nsecret = other",
        "def login(password: str, token: Token | None = None, api_key=api_key):",
        "password: string;\ntoken: string\nif token == 'name' or token != other:",
        'API_KEY = os.environ["API_KEY"]\nTOKEN=$GITHUB_TOKEN\ntoken: ${{ secrets.TOKEN }}',
        "max_tokens=4096 PWD=/workspace SSH_KEY=~/.ssh/id token = 'name' sort_key = 'price'",
        'CONFIG_KEY = "pydantic-mypy"\n{"invalid_api_key": 401,\nprivate_key: Ed25519PrivateKey',
        "The token expires, so send a bearer credential. Pass --password-file secrets.txt",
        "src/Components/Http2Client/Base64URLEncoder_test.go test_SHA256_of_UTF8_input_IsStable",
        "https://example.test:8080/a@b postgres://me:${PASSWORD}@db sk-learn-is-not-a-key-at-all",
        "connect(\n    user=user,\n    password=password,\n    token=self.token\n)",
        "ssh://git@example.test/a https://me@example.test http://localhost:3000/@vite/client",
        "mysql -p shop; mkdir -p a; TOKEN_URL=https://example.test MAX_TOKENS=4096 PASSWORD=***",
        "TOKEN_TYPE=bearer\nSECRET_NAME=production-db-2024\nAUTH=none\nfee.py:1234:5:error:bad",
        f'if line == "{KEY}":\n    return True',
    ],
)
def test_hashes_and_code_are_left(text):
    assert mask(text, {}) == (text, 0)


def test_a_known_credential_is_masked_wherever_it_stands():
    log = [f"bare {HEX}", {"arguments": json.dumps({"password": HEX})}, "of mine: key-of-mine"]
    masked, number = mask(log, {"MY_API_KEY": "key-of-mine", "USER": "of mine"})
    assert masked == [
        f"bare {MASK}",
        {"arguments": f'{{"password": "{MASK}"}}'},
        f"of mine: {MASK}",
    ]
    assert number == 2


def test_a_credential_from_an_earlier_part_is_masked_in_a_later_one():
    masker = Masker({})
    masker.mask(f"API_KEY={HEX}")
    assert masker.mask(f"bare {HEX}") == f"bare {MASK}"


def test_a_log_that_is_saved_as_a_page_or_as_text_has_no_credentials(dshd, model):
    secrets = ["ghp_" + made_up(36), HEX, "sw0rdfish"]
    token, key, password = secrets
    write = "write", {"path": "settings.py", "content": f'API_KEY = "{key}"\n'}
    model.script = [
        Reply(calls=[write, bash(f"echo https://me:{password}@example.test")]),
        Reply(f"I used {token}.", reasoning=f"It is {key}."),
    ]
    dshd.client.run(f"{'Please go on. ' * 4}{token}")
    done = dshd("log", "--html")
    for secret in secrets:
        assert secret in dshd("log", "--json").stdout
        assert secret[:9] not in done.stdout
    assert "Masked 3 credentials" in done.stderr
    for flags in ((), ("-f",)):
        plain = dshd("log", *flags).stdout
        assert f"I used {MASK}." in plain
        assert not any(secret[:9] in plain for secret in secrets)


def test_only_a_real_image_is_left_as_it_is():
    image = {"mediaType": "image/png", "data": made_up(40)}
    log = {"images": [image], "arguments": '{"images": ["https://me:sw0rdfish@example.test/a"]}'}
    masked = Masker({}).mask(log)
    assert masked["images"] == [image]
    assert "sw0rdfish" not in masked["arguments"]
