"""Read the user's own table."""

import sys

from unseen.sources.table.read import read_log
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.stages.files import TRANSITIONS, count
from unseen.stages.job import Job
from unseen.storage import write_json, write_transitions


def run(job: Job) -> None:
    table = read_log(
        job.inputs[0], ColumnSettings(**job.settings["columns"]), TableSettings(**job.settings["table"])
    )
    notes = (*table.notes, *table.doubts, *table.cautions)
    for note in (*notes, *table.warned, *(f"{n:,} {what}." for what, n in table.log.tally.items())):
        print(note, file=sys.stderr)
    write_transitions(table.log, job.output(TRANSITIONS))
    write_json({"notes": notes}, job.output("reading.json"))
    job.metrics.update(count(table.log))
