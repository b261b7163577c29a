"""The check of the data: how much of the raw tables could be read, and what could not."""

from unseen.description import ReadingCheck, VariableRead
from unseen.disclosure import EXACT, WITHHELD, roughly
from unseen.report.blocks import Block, Bullets, Cell, Paragraph, Section, Table, numbers, words
from unseen.report.study import Study


def data_check(study: Study) -> Section | None:
    if (check := study.description.data_check) is None:
        return None
    blocks: list[Block] = [Paragraph(warning, "weak") for warning in check.warnings] or [
        Paragraph("No variable lost a large share of its rows, and no large volume went unread.")
    ]
    if check.notes:
        blocks.append(Bullets(check.notes))
    return Section("data", "Check of the data", [*blocks, *_unlisted(study, check), _rows(study, check)])


def _unlisted(study: Study, check: ReadingCheck) -> list[Block]:
    if not check.unlisted:
        return [Paragraph("No intravenous volume is charted under an item that the lists do not know.")]
    blocks: list[Block] = []
    if items := [item for item in check.unlisted if not study.rule.is_few(item.subjects)]:
        columns = [
            words("Item", (item.item for item in items)),
            words("Label", (item.label for item in items)),
            words("System", (item.system for item in items)),
            numbers("Rows", (f"{study.rule.rounded(item.rows):,}" for item in items)),
            numbers("Litres", (f"{item.litres:,.1f}" for item in items)),
        ]
        caption = (
            "The largest intravenous volumes under items that no list knows. They do not count as fluid."
        )
        blocks.append(Table("unlisted_items", caption, columns))
    if len(items) < len(check.unlisted):
        blocks.append(Paragraph(f"An unlisted item of {study.few} is left out here. The scan's log has it."))
    return blocks


def _rows(study: Study, check: ReadingCheck) -> Table:
    """The scan does not say whose rows they are, so only rough shares are shared."""

    def written(rows: int, line: VariableRead) -> str:
        if study.rule == EXACT:
            return f"{rows:,}"
        total = line.read + line.mended + line.out_of_range + sum(line.set_aside.values())
        return WITHHELD if study.rule.is_few(total) else roughly(rows / max(total, 1))

    lines = check.variables
    columns = [
        words("System", (line.system for line in lines)),
        words("Variable", (line.variable for line in lines)),
        numbers("Read", (written(line.read, line) for line in lines)),
        numbers("Mended", (written(line.mended, line) for line in lines)),
        numbers("Out of range", (written(line.out_of_range, line) for line in lines)),
        numbers(
            "Set aside",
            (Cell(written(sum(line.set_aside.values()), line), ", ".join(line.set_aside)) for line in lines),
        ),
    ]
    caption = (
        "Rows in the whole source, by charting system and variable. Mended rows are used: a result beyond an "
        "assay's range as that limit, an hourly rate that is labelled per minute as hourly, and a result "
        "with no reporting time as reported late."
    )
    return Table("data_check", caption, columns, folded=True)
