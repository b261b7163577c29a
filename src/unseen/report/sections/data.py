"""The check of the data: how much of the raw tables could be read, and what could not."""

from unseen.description import MIN_GROUP, ReadingCheck
from unseen.report.aggregates import WITHHELD
from unseen.report.blocks import Block, Bullets, Cell, Paragraph, Section, Table, numbers, words
from unseen.report.study import Study
from unseen.report.wording import count


def data_check(study: Study) -> Section | None:
    if (check := study.description.data_check) is None:
        return None
    blocks: list[Block] = [Paragraph(warning, "weak") for warning in check.warnings] or [
        Paragraph("No variable lost a large share of its rows, and no large volume went unread.")
    ]
    if check.notes:
        blocks.append(Bullets(check.notes))
    blocks.append(_unlisted(check))
    if any(item.litres is None for item in check.unlisted):
        few = count(MIN_GROUP, study.description.subject_noun)
        blocks.append(Paragraph(f"The volume of fewer than {few} is withheld here. The scan's log has it."))
    return Section("data", "Check of the data", [*blocks, _rows(check)])


def _unlisted(check: ReadingCheck) -> Block:
    if not (items := check.unlisted):
        return Paragraph("No intravenous volume is charted under an item that the lists do not know.")
    columns = [
        words("Item", (item.item for item in items)),
        words("Label", (item.label for item in items)),
        words("System", (item.system for item in items)),
        numbers("Rows", (f"{item.rows:,}" for item in items)),
        numbers("Litres", (WITHHELD if item.litres is None else f"{item.litres:,.1f}" for item in items)),
    ]
    caption = "The largest intravenous volumes under items that no list knows. They do not count as fluid."
    return Table("unlisted_items", caption, columns)


def _rows(check: ReadingCheck) -> Table:
    lines = check.variables
    columns = [
        words("System", (line.system for line in lines)),
        words("Variable", (line.variable for line in lines)),
        numbers("Read", (f"{line.read:,}" for line in lines)),
        numbers("Mended", (f"{line.mended:,}" for line in lines)),
        numbers("Out of range", (f"{line.out_of_range:,}" for line in lines)),
        numbers(
            "Set aside",
            (Cell(f"{sum(line.set_aside.values()):,}", ", ".join(line.set_aside)) for line in lines),
        ),
    ]
    caption = (
        "Rows in the whole source, by charting system and variable. Mended rows are used: a result beyond an "
        "assay's range as that limit, and an hourly rate that is labelled per minute as hourly."
    )
    return Table("data_check", caption, columns, folded=True)
