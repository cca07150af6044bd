import random
import string

import pytest

from dshd.presentation.randomness import is_random


def made_up(alphabet, length):
    choose = random.Random(length)
    return ["".join(choose.choices(alphabet, k=length)) for _ in range(1000)]


@pytest.mark.parametrize(
    "alphabet",
    [
        string.ascii_letters + string.digits,
        string.ascii_letters + string.digits + "-_",
        string.ascii_letters + string.digits + "+/",
        string.ascii_letters,
        string.ascii_lowercase + string.digits,
        string.ascii_uppercase + "234567",
    ],
)
def test_nearly_every_token_is_random(alphabet):
    assert sum(map(is_random, made_up(alphabet, 32))) >= 990


def test_no_hash_is():
    hashes = made_up("0123456789abcdef", 40)
    assert not any(map(is_random, [*hashes, *map(str.upper, hashes)]))
    assert not any(is_random(f"Library/Caches/{each}") for each in hashes)


@pytest.mark.parametrize(
    "name",
    [
        "DER_OID_V_sha256WithRSAEncryption",
        "CPyList_GetItemUInt64Borrow",
        "TLS1_CK_ECDHE_ECDSA_WITH_DES_192_CBC3_SHA",
        "getElementsByTagNameNSFromXMLHttpRequest",
        "tmp/pytest-of-me/pytest-12/test_x0",
        "123E4567-E89B-12D3-A456-426614174000",
        "-" * 40,
    ],
)
def test_a_name_is_not(name):
    assert not is_random(name)
