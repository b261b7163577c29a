"""Fingerprints of the code and the data behind a stage. A stage reruns when one of them changes."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unseen.tracking.receipts import hash_file

PACKAGE = Path(__file__).parents[1]
HASHED_WHOLE_BYTES = 64 * 2**20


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
    modules: set[Path] = set()
    waiting = [module]
    while waiting:
        for path in _files_run_by_import(waiting.pop(), package):
            if path not in modules:
                modules.add(path)
                waiting.extend(_read_module(path, package).imports)
    digests = {path: _read_module(path, package).digest for path in modules}
    digests |= {path: hash_file(path) for path in _data_files(modules, package)}
    return {path.relative_to(package).as_posix(): digests[path] for path in sorted(digests)}


def data_fingerprint(path: Path) -> str:
    """The hash of a small file. Of a big one: its size, its time of change and the hash of its two ends."""
    status = path.stat()
    if status.st_size <= HASHED_WHOLE_BYTES:
        return hash_file(path)
    with path.open("rb") as file:
        head = file.read(2**20)
        file.seek(-(2**20), 2)
        return f"{status.st_size}:{status.st_mtime_ns}:{hashlib.sha256(head + file.read()).hexdigest()}"


def _files_run_by_import(name: str, package: Path) -> Iterator[Path]:
    top, *parts = name.split(".")
    if top != package.name:
        return
    for depth in range(len(parts) + 1):
        stem = package.joinpath(*parts[:depth])
        yield from (path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file())
    if parts[-1:] == ["*"]:  # a name that is completed at run time may be that of any module below
        yield from stem.parent.rglob("*.py")


def _data_files(modules: set[Path], package: Path) -> Iterator[Path]:
    """A data file belongs to the modules that name it. One that none names belongs to its whole package."""
    named = {text for path in modules for text in _read_module(path, package).strings}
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
