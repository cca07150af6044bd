from slugs import slugify


def test_words_are_joined_by_single_hyphens():
    assert slugify("Hello,  World") == "hello-world"


def test_the_ends_have_no_hyphen():
    assert slugify(" (Draft) 2! ") == "draft-2"
