"""The agent's code with the user's tests: the tree that has to pass for work to be verified."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dshd.verify import inline
from dshd.verify.manifests import put_back, put_back_for
from dshd.verify.paths import Layout
from dshd.verify.scripts import Reach
from dshd.workspace.contents import Contents
from dshd.workspace.trees import SYMLINK, Entry, Trees

_INLINE_TESTS = {"py": inline.python_doctests, "rs": inline.rust_tests}
_SOURCE = (".py", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx", ".go")
_WAY_OUT = re.compile(r"(?i)skip(?:test|f|now)?\b|xfail|exit\b")


@dataclass(frozen=True)
class Restored:
    tree: str
    edited: tuple[str, ...]  # the paths that were put back, the user's own first
    first_tests: bool  # the baseline has no test files, so that all there are were added
    may_bail_out: bool  # the agent's code has gained a way to skip a test or to exit


def restore(
    trees: Trees,
    baseline: str,
    final: str,
    commands: Sequence[tuple[str, str]],
    patterns: Sequence[str],
    reported: Collection[str],
    installed: Collection[str],
) -> Restored:
    """Put back the baseline's tests and test settings, and take out those that the agent added.

    `commands` run the tests, each in its folder. `patterns` is the project's `tests`. `reported`
    are the test files that runners named, and `installed` the modules that Python has. It blocks.
    """
    before, after = Contents(trees, baseline), Contents(trees, final)
    layout = Layout(before, Reach(before, commands), patterns, reported, installed)
    edits: dict[str, Entry | None] = {}
    may_bail_out = False
    for path, (old, new) in trees.compare(baseline, final).items():
        how, suffix = put_back_for(path), path.rpartition(".")[2]
        if layout.belongs_to_tests(path, after) or (how and (not new or new.mode == SYMLINK)):
            edits[path] = old
        elif new and (how or suffix == "rs" or path.endswith(_SOURCE)):
            ours, theirs = before.text(path), after.text(path)
            may_bail_out |= len(_WAY_OUT.findall(theirs)) > len(_WAY_OUT.findall(ours))
            if merge := how or _INLINE_TESTS.get(suffix):
                text = put_back(merge, ours, theirs)
                if text == ours != theirs:
                    edits[path] = old
                elif text != theirs:
                    blob = trees.write(text.encode(errors="surrogateescape"))
                    edits[path] = Entry(new.mode, blob)
    edited = sorted(edits, key=lambda path: path not in before.files)
    first_tests = bool(edits) and not layout.has_tests
    return Restored(trees.edit(final, edits), tuple(edited), first_tests, may_bail_out)
