"""Put the answers of the chart review into the log."""

from unseen.disclosure import SHARED, Group
from unseen.reviews.charts import Charts, validated_subjects
from unseen.reviews.periods import Periods
from unseen.stages.files import REVIEWED
from unseen.stages.job import Job
from unseen.storage import read_json, write_transitions


def run(job: Job) -> None:
    source, answers = job.inputs
    periods = Periods.read(source, job.settings)
    log = Charts(**read_json(answers)).added_to(periods)
    write_transitions(log, job.output(REVIEWED))
    if (validated := SHARED.count(Group.of(validated_subjects(log)))) is not None:
        job.metrics.update(validated=validated)
    if notes := log.notes[len(periods.log.notes) :]:
        job.labels["note"] = " ".join(notes)
