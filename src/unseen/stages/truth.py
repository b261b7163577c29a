"""Roll the policies out in the simulated hospital."""

from unseen.policy import parse_policy
from unseen.sources.mimic.settings import CohortSettings, SurrogateSettings
from unseen.stages.job import Job
from unseen.storage import write_json
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import true_values


def run(job: Job) -> None:
    settings, question = job.settings, job.settings["question"]
    truth = true_values(
        HospitalSettings(**settings["hospital"]),
        [parse_policy(name, spec) for name, spec in question["policies"]],
        question["gamma"],
        horizon=question["horizon"],
        curve=question["curve"],
        cohort=CohortSettings(**settings["cohort"]),
        surrogate=SurrogateSettings(**settings["surrogate"]),
        rollouts=RolloutSettings(**settings["truth"]),
    )
    columns = truth.astype(object).where(truth.notna(), None).to_dict("list")
    write_json(
        {str(name): cells for name, cells in columns.items()}, job.output("truth.json", shareable=True)
    )
    for row in truth[truth.reindex(columns=["type", "step"]).isna().all(axis=1)].to_dict("records"):
        job.metrics[f"truth/{row['policy']}"] = row["value"]
