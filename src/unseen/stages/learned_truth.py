"""Learn the personalised policies from the whole log, and roll them out in the simulated hospital."""

import pandas as pd

from unseen.evaluation.analyses.learned_policy import PersonalisedPolicy
from unseen.evaluation.analyses.personalise import is_wanted
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.stages.fits import read_survey
from unseen.stages.job import Job
from unseen.stages.task import read_task
from unseen.storage import write_table
from unseen.worlds.hospital.learned import learned_values
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import COLUMNS


def run(job: Job) -> None:
    settings, task, survey = job.settings, read_task(job), read_survey(job)
    truth = pd.DataFrame(columns=COLUMNS)
    if is_wanted(task, survey.n_types) and survey.mixture is not None:
        truth = learned_values(
            HospitalSettings(**settings["hospital"]),
            PersonalisedPolicy.from_pilot(task, survey.mixture),
            task.estimand.gamma,
            cohort=CohortSettings(**settings["cohort"]),
            surrogate=SurrogateSettings(**settings["surrogate"]),
            rollouts=RolloutSettings(**settings["truth"]),
        )
    overall = truth[truth["type"].isna()]
    write_table(overall, job.output("learned_truth.parquet"))
    job.metrics.update({f"truth/{row['policy']}": row["value"] for row in overall.to_dict("records")})
