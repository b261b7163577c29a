"""Files that appear whole or not at all, carry a format version, and hold no code."""

import dataclasses
import datetime
import json
import os
import typing
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from unseen.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from unseen.transitions import Transitions

FORMAT_VERSION = 1
VERSION_KEY = "unseen_format"
PARTIAL_SUFFIX = ".partial"

T = TypeVar("T")
StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` once the block has succeeded and reached the disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def check_version(found: object, path: StrPath) -> None:
    if str(found) != str(FORMAT_VERSION):
        stated = "no format version" if found is None else f"format version {found}"
        raise InputError(
            f"{path} has {stated}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade unseen, or delete the file and run again."
        )


@contextmanager
def _readable(path: StrPath, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from None


def write_json(content: dict[str, Any], path: StrPath) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({VERSION_KEY: FORMAT_VERSION, **content}, indent=1), encoding="utf-8")


def read_json(path: StrPath) -> dict[str, Any]:
    with _readable(path, ValueError, TypeError):
        content: dict[str, Any] = {**json.loads(Path(path).read_text(encoding="utf-8"))}
    check_version(content.pop(VERSION_KEY, None), path)
    return content


def write_table(frame: "pd.DataFrame", path: StrPath) -> None:
    """Write Parquet, without the index."""
    write_parts([frame], path)


def write_parts(frames: "Iterable[pd.DataFrame]", path: StrPath) -> None:
    """Write frames with the same columns as one table, holding only one at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    schema = first.schema.with_metadata({**first.schema.metadata, VERSION_KEY: str(FORMAT_VERSION)})
    with atomic(path) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(schema))


def read_table(path: StrPath) -> "pd.DataFrame":
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _readable(path, pa.ArrowInvalid):
        table = pq.ParquetFile(path).read()
    version = (table.schema.metadata or {}).get(VERSION_KEY.encode())
    check_version(version and version.decode(), path)
    frame: pd.DataFrame = table.to_pandas()
    return frame


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def write_csv(frame: "pd.DataFrame", path: StrPath, encoding: str = "utf-8") -> None:
    """Write CSV for people, without the index. Text stays text in a spreadsheet."""
    safe = frame.rename(columns=as_text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(as_text).to_numpy())
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, lineterminator="\n", encoding=encoding)


def save(value: Any, path: StrPath) -> None:
    """Write a dataclass, or a list of them, as safetensors with a JSON description in the header.

    Fields may hold arrays, frames, dataclasses, lists, tuples, text-keyed dicts, and scalars: those of JSON,
    intervals, periods, and the kinds in `_spellings`.
    """
    import numpy as np
    from safetensors.numpy import save as serialise

    arrays: dict[int, Any] = {}
    layout = json.dumps({VERSION_KEY: FORMAT_VERSION, "value": _flatten(value, arrays)})
    with atomic(path) as scratch:
        tensors = {key: np.asarray(array, order="C") for key, array in arrays.values()}
        scratch.write_bytes(serialise(tensors, metadata={"unseen": layout}))


def load(kind: type[T], path: StrPath) -> T:
    """Read what `save` wrote. ``kind`` is the dataclass, or ``list[...]`` of it."""
    from safetensors import SafetensorError, safe_open

    with _readable(path, SafetensorError), safe_open(path, framework="np") as file:
        layout = json.loads((file.metadata() or {}).get("unseen", "{}"))
        check_version(layout.get(VERSION_KEY), path)
        return typing.cast(T, _rebuild(layout["value"], cache(file.get_tensor), _dataclasses_in(kind, {})))


def write_transitions(log: "Transitions", path: StrPath) -> None:
    save(log, path)


def read_transitions(path: StrPath) -> "Transitions":
    from unseen.transitions import Transitions

    return load(Transitions, path)


def _dataclasses_in(kind: Any, found: dict[str, Any]) -> dict[str, Any]:
    """The dataclasses that the annotation ``kind`` mentions: the only classes that a file can ask for."""
    parts = list(typing.get_args(kind))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and kind.__name__ not in found:
        found[kind.__name__] = kind
        parts += [field.type for field in dataclasses.fields(kind)]
    for part in parts:
        _dataclasses_in(part, found)
    return found


def _flatten(value: Any, arrays: dict[int, Any]) -> Any:
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.Index):
        return {"index": _flatten(pd.DataFrame({"values": value}), arrays), "name": value.name}
    if isinstance(value, pd.DataFrame):
        columns = [[_flatten(name, arrays), _flatten_column(cells, arrays)] for name, cells in value.items()]
        return {"frame": columns, "rows": len(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biuf":
        return {"objects": _flatten(value.astype(object).ravel().tolist(), arrays), "shape": value.shape}
    if isinstance(value, np.ndarray):
        # An array that many fields share is stored once.
        return {"array": arrays.setdefault(id(value), (f"{len(arrays):06}", value))[0]}
    if dataclasses.is_dataclass(value):
        fields = {f.name: _flatten(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_flatten(item, arrays) for item in value]}
    if isinstance(value, pd.Interval):
        return {"interval": _flatten([value.left, value.right], arrays), "closed": value.closed}
    if isinstance(value, pd.Period):
        return {"period": value.ordinal, "frequency": value.freqstr}
    if isinstance(value, np.generic):
        return _flatten(pd.Series([value]).tolist()[0] if value.dtype.kind in "mM" else value.item(), arrays)
    if value is None or isinstance(value, str | int | float):
        return value
    for name, (kind, spell, _) in _spellings().items():
        if isinstance(value, kind):
            return {"scalar": name, "text": spell(value)}
    raise InputError(
        f"A {type(value).__name__} cannot be saved. Convert such ids, levels or actions to text."
    )


@cache
def _spellings() -> dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]]:
    """What else an id, a level or an action may be: its class, and the way to text and back."""
    import pandas as pd

    return {
        "decimal": (Decimal, str, Decimal),
        "fraction": (Fraction, str, Fraction),
        "uuid": (uuid.UUID, str, uuid.UUID),
        "bytes": (bytes, bytes.hex, bytes.fromhex),
        "moment": (datetime.datetime, str, pd.Timestamp),
        "date": (datetime.date, str, datetime.date.fromisoformat),
        "time": (datetime.time, str, datetime.time.fromisoformat),
        "duration": (datetime.timedelta, lambda span: str(pd.Timedelta(span)), pd.Timedelta),
    }


def _flatten_column(column: "pd.Series[Any]", arrays: dict[int, Any]) -> Any:
    import numpy as np
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = _flatten(column.cat.codes.to_numpy(), arrays)
        levels = [_flatten(level, arrays) for level in column.cat.categories.tolist()]
        return {"codes": codes, "levels": levels, "ordered": bool(column.cat.ordered)}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return _flatten(column.to_numpy(), arrays)
    return _flatten(column.astype(object).where(column.notna(), None).tolist(), arrays)


def _rebuild(node: Any, read_array: Callable[[str], Any], classes: dict[str, Any]) -> Any:
    import pandas as pd

    def part(child: Any) -> Any:
        return _rebuild(child, read_array, classes)

    match node:
        case {"array": key}:
            return read_array(key)
        case {"index": frame, "name": name}:
            return pd.Index(part(frame)["values"]).rename(name)
        case {"frame": columns, "rows": rows}:
            return pd.DataFrame(
                {part(name): part(cells) for name, cells in columns}, index=pd.RangeIndex(rows)
            )
        case {"codes": codes, "levels": levels, "ordered": ordered}:
            return pd.Categorical.from_codes(part(codes), pd.Index(list(map(part, levels))), ordered)
        case {"objects": items, "shape": shape}:
            return pd.Series(part(items), dtype=object).to_numpy().reshape(shape)
        case {"interval": ends, "closed": closed}:
            left, right = part(ends)
            return pd.Interval(left, right, closed)
        case {"period": ordinal, "frequency": frequency}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"scalar": name, "text": text}:
            return _spellings()[name][2](text)
        case {"class": name, "fields": fields}:
            if name not in classes:
                raise InputError(f"The file holds a {name}, not one of {list(classes)}. Check the path.")
            return classes[name](**{key: part(item) for key, item in fields.items()})
        case {"dict": items}:
            return {key: part(item) for key, item in items.items()}
        case {"list": items}:
            return [part(item) for item in items]
        case {"tuple": items}:
            return tuple(part(item) for item in items)
    return node
