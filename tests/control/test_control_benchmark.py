import pandas as pd
import pytest

from unseen.benchmarks import control
from unseen.control.settings import ControlSettings
from unseen.worlds.pendulum import PendulumWorld


def test_the_summary_of_known_returns(tmp_path):
    levels = {"told": -100, "inferred": -200, "blind": -600, "scratch": -1000}
    rows = pd.DataFrame(
        {"learner": name, "seed": seed, "episode": episode, "return": level + 10 * seed + episode}
        for name, level in levels.items()
        for seed in range(3)
        for episode in range(3)
    )
    control.summarise(rows.assign(hidden="torque_sign", n_types=2, rand_index=1.0), tmp_path)
    inferred = pd.read_csv(tmp_path / "summary.csv").set_index("learner").loc["inferred"]
    assert inferred[["first_return", "jump_start", "accumulated"]].tolist() == [-190, 800, -377]
    assert inferred["first_return_se"] == pytest.approx(10 / 3**0.5)
    assert pd.read_csv(tmp_path / "gap_closed.csv")["share_closed"].tolist() == [0.8, 0.8]
    assert "Hidden torque sign" in (tmp_path / "learning_curves.svg").read_text()


@pytest.mark.slow
def test_a_small_batch_finds_the_signs_and_runs_every_learner(tmp_path):
    rows = control.compare(PendulumWorld("torque_sign"), ControlSettings(training_steps=10), 24, 4, 1)
    assert rows.groupby("learner").size().to_dict() == dict.fromkeys(control.LEARNERS, 6)
    assert (rows["n_types"] == 2).all()
    control.summarise(rows, tmp_path)
