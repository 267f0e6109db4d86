"""What a module's source says that can decide a value, in one form for every version of Python.

Left out are comments, layout, docstrings, annotations, imports that only those use, and words for
people: the text in a `raise` or an `assert`, calls to `say`, `warn`, `progress` and `bar.update`,
and text that is named `label` or `remedy`. No stored value may depend on any of these.
"""

import ast
from collections.abc import Collection
from typing import Any, NamedTuple

_SAYING = {"say", "warn", "warnings.warn", "bar.update"}
_WORDS = {"label", "remedy"}
# Fields of nodes that say nothing more, or that only annotate.
_IGNORED = {"ctx", "kind", "type_comment", "type_ignores", "type_params", "returns", "annotation"}


class Syntax(NamedTuple):
    form: list[Any]
    imports: set[str]  # dotted names: each may be a module, or a name within one
    classes: set[str]
    bases: set[str]  # of those classes


def read_syntax(source: bytes, package: str = "", without: Collection[str] = ()) -> Syntax:
    """`without` names top-level classes to leave out, with the imports inside them."""
    body = [
        node
        for node in ast.parse(source).body
        if not (isinstance(node, ast.ClassDef) and node.name in without)
    ]
    reader = _Reader(package)
    form = reader.block(body)
    classes = [node for node in body if isinstance(node, ast.ClassDef)]
    bases = {_name(base).rpartition(".")[2] for node in classes for base in node.bases}
    names = {node.name for node in classes}
    return Syntax(reader.without_unused_imports(form), reader.imports, names, bases)


def _is_text(node: ast.AST | None) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_text(node.left) or (isinstance(node.op, ast.Add) and _is_text(node.right))
    if isinstance(node, ast.IfExp):
        return _is_text(node.body) and _is_text(node.orelse)
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


class _Import(NamedTuple):
    bound: str
    source: str


class _Reader:
    def __init__(self, package: str) -> None:
        self.package = package
        self.imports: set[str] = set()
        self.used: set[str] = set()
        self.blocks: list[list[Any]] = []

    def without_unused_imports(self, form: list[Any]) -> list[Any]:
        for block in self.blocks:
            block[:] = [s for s in block if not isinstance(s, _Import) or s.bound in self.used]
        return form

    def block(self, statements: list[ast.stmt], *, of_class: bool = False) -> list[Any]:
        forms = [form for node in statements for form in self.statement(node, of_class)]
        self.blocks.append(forms)
        return forms

    def statement(self, node: ast.stmt, of_class: bool) -> list[Any]:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                return []
            case ast.Expr(value=ast.Call(func=called)) if _name(called) in _SAYING:
                return []
            case ast.If(test=test) if _name(test).endswith("TYPE_CHECKING"):
                self.block(node.body)  # their objects are handed in, so those modules run too
                return [form for other in node.orelse for form in self.statement(other, of_class)]
            case ast.Import():
                self.imports |= {alias.name for alias in node.names}
                return [
                    _Import(alias.asname or alias.name.partition(".")[0], alias.name)
                    for alias in node.names
                ]
            case ast.ImportFrom():
                above = self.package.rsplit(".", node.level - 1)[0] if node.level else ""
                module = ".".join(filter(None, [above, node.module]))
                found = [_Import(a.asname or a.name, f"{module}.{a.name}") for a in node.names]
                self.imports |= {module, *(each.source for each in found)}
                return list(found)
            case ast.Assign(targets=[target], value=value) if _name(target) in _WORDS:
                return [] if _is_text(value) else [self.form(node)]
            case ast.AnnAssign(target=target, value=value) if not of_class:  # there it is a field
                return self.statement(ast.Assign([target], value), of_class) if value else []
            case ast.Assert():
                return [["Assert", self.form(node.test)]]
            case ast.Raise(exc=ast.Call() as call):
                data = [self.form(argument) for argument in call.args if not _is_text(argument)]
                return [["Raise", self.form(call.func), data, self.form(call.keywords)]]
        return [self.form(node)]

    def form(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.form(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        match node:
            case ast.Name():
                self.used.add(node.id)
                return node.id
            case ast.Constant():
                return ["Constant", ascii(node.value)]
            case ast.Call(func=ast.Name(id="progress")):
                return ["progress"]
            case ast.keyword() if node.arg in _WORDS and _is_text(node.value):
                return ["keyword", node.arg]
            case ast.JoinedStr():  # some versions of Python add empty parts
                return [
                    "Text",
                    *(self.form(v) for v in node.values if getattr(v, "value", 1) != ""),
                ]
            case ast.arguments():
                self.blank_default_words(node)
        fields: dict[str, Any] = {}
        for field, value in ast.iter_fields(node):
            # Later versions add fields, which are empty in code that earlier ones can run.
            if field in _IGNORED or value is None or value == []:
                continue
            if isinstance(value, list) and isinstance(value[0], ast.stmt):
                fields[field] = self.block(value, of_class=isinstance(node, ast.ClassDef))
            else:
                fields[field] = self.form(value)
        if isinstance(node, ast.FunctionDef):
            fields["dispatch"] = self.dispatched_type(node)
        return [type(node).__name__, fields]

    @staticmethod
    def blank_default_words(node: ast.arguments) -> None:
        for names, defaults in (
            (node.posonlyargs + node.args, node.defaults),
            (node.kwonlyargs, node.kw_defaults),
        ):
            for name, default in zip(reversed(names), reversed(defaults), strict=False):
                if name.arg in _WORDS and isinstance(default, ast.Constant) and _is_text(default):
                    default.value = ""

    def dispatched_type(self, node: ast.FunctionDef) -> Any:
        """`functools.singledispatch` chooses a function by its annotations."""
        registered = any(_name(d).endswith(".register") for d in node.decorator_list)
        return self.form([a.annotation for a in node.args.args]) if registered else None
