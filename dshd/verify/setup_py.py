"""A setup.py is a program that runs at install, so only its data may change."""

import ast
import re

_SETUP_DATA = re.compile(
    r"version|.*requires?|packages|py_modules|package_data|classifiers|keywords|description"
)


class _WithoutData(ast.NodeTransformer):
    """Drops the versions and lists of dependencies from a setup.py."""

    def visit_keyword(self, node: ast.keyword) -> ast.AST | None:
        return None if _is_data(node.arg or "", node.value) else self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        name = ast.unparse(node.targets[0]).strip("_").lower()
        listed = name.endswith(("requirements", "deps", "dependencies", "required", "extras"))
        return None if _is_data("requires" if listed else name, node.value) else node


def _is_data(name: str, value: ast.expr) -> bool:
    literal = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load)
    return bool(_SETUP_DATA.fullmatch(name)) and all(
        isinstance(n, literal) for n in ast.walk(value)
    )


def put_back_code(old: str, new: str) -> str:
    """The agent's text if no more than data has changed, and else the user's. @ starts a URL."""
    # As bytes, so that a `coding` line counts: it can turn a comment into code.
    trees = [ast.parse(text.encode(errors="surrogateescape")) for text in (old, new)]
    urls_before, urls_after = (ast.dump(tree).count("@") for tree in trees)
    before, after = (ast.dump(_WithoutData().visit(tree)) for tree in trees)
    return new if before == after and urls_after <= urls_before else old
