"""Hashes of source that its comments, docstrings and layout do not change."""

import ast
import dis
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType

from rolemask_common.provenance.sources import Sources
from rolemask_common.storage.files import digest

_LOOKS_NAMES_UP = {"globals", "vars", "eval", "exec", "modules", "__subclasses__", "__dict__"}


def hash_without_messages(sources: Sources) -> str:
    trees = ((name, _WithoutMessages().visit(ast.parse(s.text))) for name, s in sources.items())
    return digest({name: _plain(tree) for name, tree in trees})


class _WithoutMessages(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        node.keywords = [keyword for keyword in node.keywords if keyword.arg != "help"]
        if (name := getattr(node.func, "id", "")) == "note" or name.endswith("Error"):
            node.args = []
        return self.generic_visit(node)


def hash_in_memory(plug_in: type) -> str:
    """For a class with no file, as in a notebook: its bytecode, and that of what it uses there."""
    seen: set[int] = set()

    def plain(value: object) -> object:
        if isinstance(value, property):
            value = value.fget
        elif isinstance(value, cached_property):
            value = value.func
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, tuple):
            return list(map(plain, value))
        if isinstance(value, str | bytes | int | float):
            return repr(value)
        if isinstance(value, CodeType):
            steps = (step for step in dis.get_instructions(value) if step.opname != "NOP")
            return [[step.opname, plain(step.argval)] for step in steps]
        is_beside = getattr(value, "__module__", None) == plug_in.__module__
        if not (is_beside and isinstance(value, type | FunctionType)) or id(value) in seen:
            return None
        seen.add(id(value))
        if isinstance(value, type):
            members = {n: plain(v) for n, v in vars(value).items() if callable(v) or n[:2] != "__"}
            return [plain(value.__bases__), [base.__name__ for base in value.__bases__], members]
        used = tuple(value.__globals__.get(name) for name in _names_used(value.__code__))
        defaults = (value.__defaults__, tuple((value.__kwdefaults__ or {}).values()))
        return plain((value.__code__, defaults, used))

    return digest(plain(plug_in))


def _names_used(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _names_used(step.argval)


def hash_for(class_name: str, sources: Sources) -> str:
    """Without the classes, functions and imports that this class cannot reach.

    So a module can gain another idea, and the runs of its earlier ones stay.
    """
    modules = ((name, ast.parse(sources[name].text)) for name in sorted(sources))
    every = [(name, statement) for name, module in modules for statement in _statements(module)]
    names, used = {class_name}, set[ast.stmt]()
    while reached := [one for _, one in every if one not in used and _is_reached(one, names)]:
        used.update(reached)
        names |= {name for statement in reached for name in _names_in(statement)}
    return digest([[name, _plain(statement)] for name, statement in every if statement in used])


def _statements(module: ast.Module) -> Iterator[ast.stmt]:
    """With an import of its own for each name."""
    for statement in module.body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (
                ast.ImportFrom(statement.module, [alias], statement.level)
                for alias in statement.names
            )
        elif not _is_docstring(statement):
            yield statement


def _is_reached(statement: ast.stmt, names: set[str]) -> bool:
    """Any other statement runs when its module is imported, and so may change anything."""
    if names & _LOOKS_NAMES_UP:
        return True
    if isinstance(statement, ast.Import | ast.ImportFrom):
        (alias,) = statement.names
        return alias.name == "*" or (alias.asname or alias.name.partition(".")[0]) in names
    if isinstance(statement, ast.ClassDef | ast.FunctionDef) and not statement.decorator_list:
        return statement.name in names
    return True


def _names_in(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute) and node.attr != "eval":
            yield node.attr
        elif isinstance(node, ast.alias):
            yield node.name
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "getattr":
            yield from (_looked_up(argument) for argument in node.args[1:2])


def _looked_up(name: ast.expr) -> str:
    """A name that is computed could be any."""
    return str(name.value) if isinstance(name, ast.Constant) else "globals"


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _plain(node: object) -> object:
    """Without empty fields, since each version of Python adds some."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    return [type(node).__name__, *([name, _plain(value)] for name, value in fields)]
