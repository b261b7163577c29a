"""Fingerprints of the code behind a stage. A stage reruns when one of them changes."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from unseen.tracking.receipts import hash_file

PACKAGE = Path(__file__).parents[1]
NOTABLE = {
    ast.Import,
    ast.ImportFrom,
    ast.Call,
    ast.Constant,
    ast.If,
    ast.Module,
    ast.ClassDef,
    ast.FunctionDef,
}


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: frozenset[str]
    strings: frozenset[str]


class Code:
    """A package's files, each read once however many stages ask."""

    def __init__(self, package: Path = PACKAGE) -> None:
        self._package = package
        self._files = _module_files(package)
        self._read = cache(partial(_read_module, package=package))
        self._hash = cache(hash_file)

    def fingerprints(self, module: str) -> dict[str, str]:
        """A digest for each file that ``module`` depends on, by its path in the package.

        These are the modules that it imports, directly or not, and their data files (SQL, item lists,
        templates). Modules are compared as syntax trees without docstrings, so comments do not count.
        """
        modules: dict[Path, _Module] = {}
        waiting = [module]
        while waiting:
            for path in _files_run_by_import(waiting.pop(), self._files):
                if path not in modules:
                    modules[path] = self._read(path)
                    waiting.extend(modules[path].imports)
        digests = {path: read.digest for path, read in modules.items()}
        digests |= {path: self._hash(path) for path in self._data_files(modules)}
        return {path.relative_to(self._package).as_posix(): digests[path] for path in sorted(digests)}

    def _data_files(self, modules: dict[Path, _Module]) -> Iterator[Path]:
        """A data file belongs to the modules that name it. One that none names belongs to its package."""
        named = {text for read in modules.values() for text in read.strings}
        for folder in {path.parent for path in modules} - {self._package}:
            for path in _files_outside_subpackages(folder):
                if path.name in named or not any(
                    path.name in self._read(other).strings for other in folder.glob("*.py")
                ):
                    yield path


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


def _files_outside_subpackages(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "__pycache__")) or path.name.endswith((".py", "~")):
            continue
        if path.is_file():
            yield path
        elif not (path / "__init__.py").exists():
            yield from _files_outside_subpackages(path)


def _read_module(path: Path, package: Path) -> _Module:
    """One pass over the tree, as ``ast.dump`` and ``ast.walk`` would add half a second to every start."""
    parent = (package.name, *path.parent.relative_to(package).parts)
    imports: set[str] = set()
    strings: set[str] = set()
    words: list[object] = []
    waiting: list[object] = [ast.parse(path.read_bytes(), str(path))]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.AST):
            if type(node) in NOTABLE:
                _note(node, parent, imports, strings)
            words.append(type(node))
            waiting += [getattr(node, field, None) for field in node._fields]
        elif isinstance(node, list):
            words.append([len(node)])
            waiting += node
        else:
            words.append(node)
    return _Module(hashlib.sha256(ascii(words).encode()).hexdigest(), frozenset(imports), frozenset(strings))


def _note(node: ast.AST, parent: tuple[str, ...], imports: set[str], strings: set[str]) -> None:
    """Collect what the node imports or names, and cut out what does not run."""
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


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
