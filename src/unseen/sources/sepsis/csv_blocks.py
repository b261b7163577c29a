"""Parse a CSV file, zipped or not, on several threads: it is cut into blocks of whole rows for Arrow.

DuckDB's own reader parses a zipped file on one thread, and ignores its checksum.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from io import BufferedIOBase
from pathlib import Path
from threading import Lock, get_ident
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from isal import igzip

BLOCK_BYTES = 1 << 20  # so that a block stays in the processor's cache
LONGEST_CELL_LINES = 10_000
ITEM = "itemid"

Progress = Callable[[int], object]
Keep = Mapping[str, Sequence[str] | Sequence[int]]
"""A row is kept if any of these columns has one of its values: item ids, or texts in lower case."""


class MalformedError(Exception):
    """Its message quotes no more of a patient's row than one cell."""


@contextmanager
def unzipped(path: Path) -> Iterator[tuple[BufferedIOBase, BufferedIOBase]]:
    """The file as it lies on disk, and its plain content. ISA-L unzips four times as fast as zlib."""
    with path.open("rb") as file:
        zipped = path.suffix.lower() == ".gz"
        yield file, cast(BufferedIOBase, igzip.IGzipFile(fileobj=file)) if zipped else file  # type: ignore[no-untyped-call]


def parsed_blocks(
    path: Path, names: list[str], wanted: list[str], keep: Keep, threads: int, progress: Progress
) -> Generator[pa.Table, None, None]:
    """The ``wanted`` columns of the rows to keep, in any order. All are text, but for the item id."""
    values = {name: pa.array(listed, _kind(name)) for name, listed in keep.items()}
    with unzipped(path) as (file, plain), ThreadPoolExecutor(threads) as pool:
        plain.readline()
        # Each thread keeps one buffer: new memory for each block makes reading half as slow again.
        buffers: defaultdict[int, bytearray] = defaultdict(lambda: bytearray(BLOCK_BYTES))
        turn, done = Lock(), 0

        def parse_next() -> pa.Table | None:
            with turn:
                block = _read_block(plain, buffers[get_ident()])
            return _kept(_parse(block, names, wanted), values) if block else None

        parsing = deque(pool.submit(parse_next) for _ in range(2 * threads))
        while parsing:
            if (rows := parsing.popleft().result()) is not None:
                parsing.append(pool.submit(parse_next))
                progress((position := file.tell()) - done)
                done = position
                yield rows


def _read_block(plain: BufferedIOBase, buffer: bytearray) -> memoryview | None:
    """The next whole rows. A row ends at a line's end, unless that lies between quotation marks."""
    if not (size := plain.readinto(memoryview(buffer)[:BLOCK_BYTES])):
        return None
    lines = [plain.readline()]
    quotes = np.count_nonzero(np.frombuffer(buffer, np.uint8, size) == ord('"')) + lines[0].count(b'"')
    while quotes % 2:
        lines.append(line := plain.readline())
        if not line or len(lines) > LONGEST_CELL_LINES:
            raise MalformedError("a quotation mark is never closed.")
        quotes += line.count(b'"')
    rest = b"".join([*lines, b"\n"])
    buffer[size : size + len(rest)] = rest
    return memoryview(buffer)[: size + len(rest)]


def _kind(name: str) -> pa.DataType:
    return pa.float64() if name == ITEM else pa.string()  # pandas writes 211.0 if any id is missing


def _parse(block: memoryview, names: list[str], wanted: list[str]) -> pa.Table:
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(block),
            # As one piece, so that Arrow need not look for a row's end at which to cut it.
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types={name: _kind(name) for name in wanted},
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if width := re.search(r"Expected (\d+) columns, got (\d+)", str(error)):
            raise MalformedError(f"a row has {width[2]} columns, and the header has {width[1]}.") from None
        if cell := re.search(r"column #(\d+).*error to \w+: (.{,60})", str(error)):
            raise MalformedError(f"its column {names[int(cell[1])]!r} has {cell[2]}.") from None
        raise MalformedError(str(error)[:60]) from None


def _kept(rows: pa.Table, values: dict[str, pa.Array]) -> pa.Table:
    matches = [
        pc.is_in(rows[name] if name == ITEM else pc.ascii_lower(rows[name]), listed)
        for name, listed in values.items()
    ]
    return rows.filter(reduce(pc.or_, matches)) if matches else rows
