"""The reviewer's sheet. It shows neither the record, nor the outcome, nor anybody's chance."""

from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from unseen.reviews.wave import Wave
from unseen.storage import write_csv

LINE, ANSWER, UNREADABLE = "line", "answer", "unreadable"
INSTRUCTIONS_FILE = "instructions.txt"
COLUMN_WIDTH = 20


def blank_sheet(wave: Wave) -> pd.DataFrame:
    return pd.DataFrame({LINE: wave.numbers, **wave.lines, ANSWER: "", "comment": ""})


def write_sheet(wave: Wave, question: str, path: Path) -> None:
    """As CSV or xlsx, by the suffix, with the instructions beside it."""
    instructions = [
        f"On each line, find in the chart {question}. Do not look at the study's own table.",
        f"Write one of these as the {ANSWER}: {'; '.join(wave.actions)}.",
        f"Write {UNREADABLE} if the chart cannot be found or does not say. A blank never means no treatment.",
        "Work from the top. The order is random, so a review that stops early is still a fair sample.",
        "Change no other cell but the comment. Save it in the same folder, as xlsx or CSV, under any name.",
    ]
    path.with_name(INSTRUCTIONS_FILE).write_text("\n".join(instructions) + "\n", "utf-8")
    if path.suffix == ".csv":
        write_csv(blank_sheet(wave), path, encoding="utf-8-sig")  # or Excel would not take it for UTF-8
    else:
        _workbook(blank_sheet(wave), [*wave.actions, UNREADABLE], instructions).save(path)


def _workbook(table: pd.DataFrame, choices: list[str], instructions: list[str]) -> Workbook:
    book = Workbook()
    lines, notes = book.worksheets[0], book.create_sheet("Instructions")
    lines.title, lines.freeze_panes = "Review", "A2"
    for row in [tuple(table), *table.itertuples(index=False)]:
        lines.append([None if cell == "" else cell for cell in row])
    for text in [*choices, "", *instructions]:
        notes.append([text])
    for cell in (cell for sheet in book.worksheets for row in sheet.iter_rows() for cell in row):
        cell.number_format = "@"  # nothing that is written or typed becomes a formula, a number or a date
        if isinstance(cell.value, str):
            cell.data_type = "s"
    for position, cell in enumerate(lines[1], start=1):
        cell.font = Font(bold=True)
        lines.column_dimensions[get_column_letter(position)].width = COLUMN_WIDTH
    letter = get_column_letter(list(table).index(ANSWER) + 1)
    offered = DataValidation(type="list", formula1=f"Instructions!$A$1:$A${len(choices)}", allow_blank=True)
    offered.add(f"{letter}2:{letter}{len(table) + 1}")
    lines.add_data_validation(offered)
    return book
