import pytest

from dshd.config.skills import DiskFiles, find_all


def skill_of(tmp_path, text):
    (tmp_path / "skills/a").mkdir(parents=True)
    (tmp_path / "skills/a/SKILL.md").write_bytes(text.encode())
    [skill] = find_all(DiskFiles(tmp_path), "", tmp_path)
    return skill


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize("rest", [": True", ": true  # risky", ": yes #why", "\xa0: 'true' # a"])
def test_a_skill_is_kept_from_the_model_however_that_is_written(tmp_path, rest, end):
    lines = "---", "name: ship # it", f"disable-model-invocation{rest}", "---", "Ship."
    skill = skill_of(tmp_path, end.join(lines))
    assert (skill.name, skill.is_for_model, skill.body) == ("ship", False, "Ship.")


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("description: Use when: #12 or C# fails # a comment\n", "Use when: #12 or C# fails"),
        ("description: one\n#a comment\n  two\n", "one two"),
        ("description: >- # folded\n  one # two\n  three\n", "one # two three"),
        ('description: "a \\"b\\" # c" # d\n', 'a "b" # c'),
        ("description: 'It''s'\n", "It's"),
        ("", "Body"),
    ],
)
def test_a_description_is_read_as_it_was_meant(tmp_path, front, description):
    assert skill_of(tmp_path, f"---\n{front}---\nBody").description == description
