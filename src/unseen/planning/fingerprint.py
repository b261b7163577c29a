"""Fingerprints of the code behind a stage. A stage reruns when one of them changes."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unseen.tracking.receipts import hash_file

PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: frozenset[str]
    strings: frozenset[str]


def code_fingerprints(module: str, package: Path = PACKAGE) -> dict[str, str]:
    """A digest for each file of ``package`` that ``module`` depends on, by its path in the package.

    These are the modules that it imports, directly or not, and their data files (SQL, item lists, templates).
    Modules are compared as syntax trees without docstrings, so comments and layout do not count.
    """
    files = _module_files(package)
    modules: dict[Path, _Module] = {}
    waiting = [module]
    while waiting:
        for path in _files_run_by_import(waiting.pop(), files):
            if path not in modules:
                modules[path] = _read_module(path, package)
                waiting.extend(modules[path].imports)
    digests = {path: read.digest for path, read in modules.items()}
    digests |= {path: hash_file(path) for path in _data_files(modules, package)}
    return {path.relative_to(package).as_posix(): digests[path] for path in sorted(digests)}


def _module_files(package: Path) -> dict[str, Path]:
    """Each module's file, by its dotted name."""
    names = ((path.parts[len(package.parts) - 1 :], path) for path in package.rglob("*.py"))
    return {".".join(parts).removesuffix(".py").removesuffix(".__init__"): path for parts, path in names}


def _files_run_by_import(name: str, files: dict[str, Path]) -> Iterator[Path]:
    if name.endswith(".*"):  # a name that is completed at run time may be that of any module below
        yield from (path for other, path in files.items() if other.startswith(name[:-1]))
    while name:
        if name in files:
            yield files[name]
        name = name.rpartition(".")[0]


def _data_files(modules: dict[Path, _Module], package: Path) -> Iterator[Path]:
    """A data file belongs to the modules that name it. One that none names belongs to its whole package."""
    named = {text for read in modules.values() for text in read.strings}
    for folder in {path.parent for path in modules} - {package}:
        for path in _files_outside_subpackages(folder):
            if path.name in named or not any(
                path.name in _read_module(other, package).strings for other in folder.glob("*.py")
            ):
                yield path


def _files_outside_subpackages(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "__pycache__")) or path.name.endswith((".py", "~")):
            continue
        if path.is_file():
            yield path
        elif not (path / "__init__.py").exists():
            yield from _files_outside_subpackages(path)


def _read_module(path: Path, package: Path) -> _Module:
    return _parse(path.read_bytes(), (package.name, *path.parent.relative_to(package).parts), str(path))


@cache
def _parse(source: bytes, parent: tuple[str, ...], filename: str) -> _Module:
    tree = ast.parse(source, filename)
    imports: set[str] = set()
    strings: set[str] = set()
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        match node:
            case ast.Import(names):
                imports.update(alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                base = [*parent[: len(parent) - level + 1]] if level else []
                imports.update(".".join(filter(None, [*base, module, alias.name])) for alias in names)
            case ast.Call(ast.Name("import_module"), [ast.JoinedStr([ast.Constant(str(prefix)), *_])]):
                imports.add(f"{prefix}*")
            case ast.Constant(str(text)):
                strings.add(text.rpartition("/")[2])
            case ast.If(test=ast.Name("TYPE_CHECKING")):
                node.body = []
            case ast.Module() | ast.ClassDef() | ast.FunctionDef():
                node.body = [line for line in node.body if not _is_docstring(line)]
        waiting.extend(ast.iter_child_nodes(node))
    return _Module(
        hashlib.sha256(ast.dump(tree).encode()).hexdigest(), frozenset(imports), frozenset(strings)
    )


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
