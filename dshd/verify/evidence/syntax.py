"""Python, JavaScript and TypeScript files as syntax trees, and as lists of statements.

Tree-sitter reads every version of these languages, whichever Python dshd itself runs on.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal

from tree_sitter import Language, Node, Parser

LARGEST_SOURCE = 1_000_000  # characters
DEEPEST_SOURCE = 2000  # nodes; finding a node's parent takes a step for each one above it

FUNCTIONS = {
    *("function_definition", "lambda", "function_declaration", "function_expression"),
    *("generator_function", "generator_function_declaration", "arrow_function"),
    "method_definition",
}
CLASSES = {"class_definition", "class_declaration", "abstract_class_declaration", "class"}
CALLS = {"call", "call_expression", "new_expression"}
ASSIGNMENTS = {"assignment", "assignment_expression", "variable_declarator", "named_expression"}
RAISES = {"raise_statement", "throw_statement"}
IMPORTS = {"import_statement", "import_from_statement", "future_import_statement"}

_STATEMENT = r"\w+_(statement|declaration|definition)|(elif|except|case)_clause|switch_case"
_WRAPPERS = {"decorated_definition", "export_statement"}  # one statement with what they hold
NO_CODE = {
    *("comment", "hash_bang_line", "line_continuation", ",", ";", "string_start", "string_end"),
    *('"', "'", "pass_statement", "global_statement", "nonlocal_statement", "empty_statement"),
    *("type", "->", "type_parameter", "type_alias_statement", "type_annotation", "type_arguments"),
    *("type_parameters", "type_alias_declaration", "interface_declaration", "ambient_declaration"),
    *("function_signature", "method_signature", "abstract_method_signature", "index_signature"),
    *("accessibility_modifier", "override_modifier", "readonly", "implements_clause"),
    *("type_predicate_annotation", "asserts_annotation", "?"),
}
_CASTS = {"as_expression", "satisfies_expression", "non_null_expression"}
_TYPES_ONLY = re.compile(rb"(import|export) type\b|(@\w+\s+)*@(\w+\.)?overload\b")
_NAMES_ONLY = re.compile(
    rb"__all__\b|export\s*(\*|\{|default \w+;?$)|(const|let|var) [^=]+=\s*require\("
    rb"|(module\.)?exports(\.\w+)?\s*=\s*(\{[\w\s,:]*\}|[A-Za-z_]\w*|require\([^)]*\));?$"
)


def language_of(path: str) -> Literal["python", "javascript"] | None:
    """TypeScript counts as JavaScript."""
    if re.search(r"\.([cm]?[jt]s|[jt]sx)$", path):
        return "javascript"
    return "python" if path.endswith(".py") else None


@cache
def _grammar(suffix: str) -> Language:
    import tree_sitter_python
    import tree_sitter_typescript

    if suffix == "py":
        return Language(tree_sitter_python.language())
    if suffix.endswith("ts"):
        return Language(tree_sitter_typescript.language_typescript())
    return Language(tree_sitter_typescript.language_tsx())


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def part(node: Node, *names: str) -> Node | None:
    """The first of these fields that the node has."""
    return next(filter(None, map(node.child_by_field_name, names)), None)


def code_in(node: Node) -> list[Node]:
    """Its named children, without comments."""
    return [each for each in node.named_children if each.type != "comment"]


def walk(node: Node, enter: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """A node and the named ones below it, in order, without those below any not to `enter`."""
    stack = [node]
    while stack:
        yield (each := stack.pop())
        if each is node or enter(each):
            stack += reversed(each.named_children)


def enclosing(node: Node, kinds: set[str]) -> Node | None:
    above = node.parent
    while above and above.type not in kinds:
        above = above.parent
    return above


def condition_of(node: Node) -> Node | None:
    """The condition of an `if`, be it a statement or an expression."""
    if node.type == "conditional_expression":
        return code_in(node)[1]
    is_branch = node.type in ("if_statement", "elif_clause", "ternary_expression")
    return part(node, "condition") if is_branch else None


def name_of(node: Node) -> str:
    """The name of a function or class, which may be that of what it is assigned to."""
    holder = node.parent if node.parent and node.parent.type in {*ASSIGNMENTS, "pair"} else node
    return text(part(node, "name") or part(holder, "name", "left", "key")).rpartition(".")[2]


@dataclass(eq=False)
class Statement:
    """A statement without those nested in it. Its `tokens` leave out comments, layout and types."""

    node: Node
    parent: Statement | None
    depth: int
    tokens: list[Node] = field(default_factory=list)
    children: list[Statement] = field(default_factory=list)
    within: Node | None = None  # the nearest function around it

    @cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for statements that do the same: their depth, and then their tokens."""
        return self.depth, *(token.text for token in self.tokens)

    @cached_property
    def lines(self) -> range:
        """Its lines, up to the first statement nested in it."""
        end = self.children[0].node.start_byte if self.children else self.node.end_byte
        head = [token for token in self.tokens if token.start_byte < end and token.type != "}"]
        last = head[-1].end_point[0] + 1 if head else 0
        return range(line_of(self.node), max(last, line_of(self.node)) + 1)

    @cached_property
    def function(self) -> Node | None:
        """The function that it does nothing but define."""
        node: Node | None = self.node
        while node and node.type not in FUNCTIONS:
            if node.type in ("expression_statement", "lexical_declaration", "variable_declaration"):
                node = node.named_children[0]
            elif node.type in {*ASSIGNMENTS, *_WRAPPERS, "pair", "public_field_definition"}:
                node = part(node, "definition", "declaration", "value", "right")
            else:
                return None
        return node

    @property
    def only_declares(self) -> bool:
        """Whether it imports, exports or opens a class, which says nothing of what was tested."""
        node = part(self.node, "definition", "declaration") or self.node
        is_field = node.type == "public_field_definition" and not self.function
        declares = is_field or node.type in {*IMPORTS, *CLASSES, "enum_declaration"}
        return declares or bool(_NAMES_ONLY.match(node.text or b""))


class SourceFile:
    """One version of a file. One that is too large or deep is `broken`, as is one with errors."""

    def __init__(self, path: str, content: str) -> None:
        self.path, self.content = path, content
        self.is_python = language_of(path) == "python"
        parser = Parser(_grammar(path.rpartition(".")[2]))
        too_large = len(content) > LARGEST_SOURCE
        self.code = b"" if too_large else content.replace("\r\n", "\n").encode(errors="replace")
        self.root = parser.parse(self.code).root_node
        if too_deep := _is_too_deep(self.root):
            self.code, self.root = b"", parser.parse(b"").root_node
        self.broken = too_large or too_deep or self.root.has_error

    def function_around(self, node: Node) -> Node | None:
        return self._functions[node]

    @cached_property
    def _functions(self) -> dict[Node, Node | None]:
        around: dict[Node, Node | None] = {self.root: None}
        for node in walk(self.root):
            around.update(
                dict.fromkeys(node.children, node if node.type in FUNCTIONS else around[node])
            )
        return around

    def line(self, number: int) -> str:
        return "".join(self.content.split("\n")[number - 1 : number]).strip()

    @cached_property
    def bodies(self) -> dict[Node, list[Statement]]:
        """The outermost statements of each function."""
        bodies: dict[Node, list[Statement]] = {}
        for each in self.statements:
            if each.within and each.parent and each.parent.within != each.within:
                bodies.setdefault(each.within, []).append(each)
        return bodies

    @cached_property
    def statements(self) -> list[Statement]:
        """The executable statements, in order."""
        found: list[Statement] = []
        stack: list[tuple[Node, Node, Statement | None, Node | None]]
        stack = [(node, self.root, None, None) for node in reversed(self.root.children)]
        while stack:
            node, above, owner, within = stack.pop()
            if _is_no_code(node, above):
                continue
            if _starts_statement(node, above):
                depth = owner.depth + 1 if owner else 0
                found.append(new := Statement(node, owner, depth, within=within))
                if owner:
                    owner.children.append(new)
                owner = new
            if owner and (not node.child_count or node.type == "string_content"):
                owner.tokens += [node] if node.type != "block" else []
                continue
            inner = node if node.type in FUNCTIONS else within
            children = node.children[:1] if node.type in _CASTS else node.children
            stack += [(child, node, owner, inner) for child in reversed(children)]
        return found


def _is_too_deep(root: Node) -> bool:
    level = [root]
    for depth in range(DEEPEST_SOURCE):
        room = DEEPEST_SOURCE - depth
        level = [each for node in level if node.descendant_count > room for each in node.children]
        if not level:
            return False
    return True


@cache
def _is_statement(kind: str) -> bool:
    return bool(re.fullmatch(_STATEMENT, kind))


def _starts_statement(node: Node, above: Node) -> bool:
    if node.type == "pair":
        return node.named_children[-1].type in FUNCTIONS
    return _is_statement(node.type) and above.type not in _WRAPPERS


def _is_no_code(node: Node, above: Node) -> bool:
    kind = node.type
    if kind == ":":  # only an annotation's colon can come and go without effect
        return above.type != "slice"
    if kind in NO_CODE:
        return kind != "type" or node.is_named
    if kind == "expression_statement":
        inner = node.named_children[0]
        is_annotation = inner.type == "assignment" and not part(inner, "right")
        return is_annotation or inner.type in ("string", "concatenated_string", "ellipsis")
    if kind == "if_statement":
        for_types = re.fullmatch(r"(\w+\.)?TYPE_CHECKING", text(part(node, "condition")))
        return bool(for_types) and not part(node, "alternative")
    if kind == "function_definition":  # as in a protocol
        body = node.children[-1]
        return text(body).endswith("...") and all(_is_no_code(c, body) for c in body.children)
    if kind in (*_WRAPPERS, "import_statement"):
        held = part(node, "declaration", "definition")
        return bool((held and _is_no_code(held, node)) or _TYPES_ONLY.match(node.text or b""))
    return kind == "public_field_definition" and not part(node, "value")
