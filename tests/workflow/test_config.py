import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from unseen.config import all_keys, read_config
from unseen.errors import InputError
from unseen.planning.as_typed import keep_names

REPOSITORY = Path(__file__).parents[2]
COLUMNS = {"subject": "id", "time": "visit", "state": ["sbp"], "action": "treated", "reward": "score"}
TABLE = {"source": "table", "data": "visits.csv", "columns": COLUMNS}


def policy(**keys):
    return {"policies": [{"name": "mine", **keys}]}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"gama": 0.9}, "unknown key 'gama'. The nearest valid choice is 'gamma'."),
        (
            {"cohort": {"min_ag": 3}},
            "unknown key 'cohort.min_ag'. The nearest valid choice is 'cohort.min_age'.",
        ),
        ({"fluid_threshold_ml": 500}, "The nearest valid choice is 'surrogate.fluid_threshold_ml'."),
        (policy(acton=1), "unknown key 'policies[0].acton'. The nearest valid choice is 'policies.action'."),
        ({"gamma": "high"}, "gamma is 'high', but should be a valid number."),
        ({"gamma": False}, "gamma is false, but should be a number."),
        ({"surrogate": {"death_cost": True}}, "surrogate.death_cost is true, but should be a number."),
        (policy(action="2"), "there is no action 2"),
        ({"error_rates": [[0.9, 0.2], [0.1, 0.9]]}, "has the row [0.9, 0.2]"),
        ({"gamma": 1}, "gamma is 1, but should be less than 1."),
        ({"gamma": float("nan")}, "gamma is nan, but should"),
        ({"n_folds": 2.5}, "n_folds is 2.5, but should be a valid integer"),
        ({"n_types": "atuo"}, "n_types is 'atuo', but should be a valid integer, or be 'auto'."),
        ({"source": "mimic_3"}, "The nearest valid choice is 'mimic3'."),
        ({"surrogate": {"mode": "flipped"}}, "The nearest valid choice is 'flip'."),
        ({"estimators": ["lure", "dlr"]}, "estimators[1] is 'dlr'"),
        ({"cohort": 3}, "cohort is 3, but should be a mapping"),
        ({"policies": {"always": 1}}, "but should be a list."),
        ({"policies": []}, "policies is empty"),
        ({"policies": [{"action": 1}]}, "'policies[0].name' is missing"),
        ({"policies": [{"name": "a", "action": 1}] * 2}, "the name 'a' twice"),
        (policy(), "needs either action or probabilities"),
        (
            policy(action="sofaa >= 3"),
            "'sofaa' in 'sofaa >= 3' is not a state column. The nearest valid choice is",
        ),
        (policy(action="__import__('os').getcwd()"), "is not allowed as a rule"),
        (policy(action=2), "there is no action 2"),
        (policy(probabilities=[0.5, 0.6]), "sum to 1"),
        (policy(probabilities=[0.2, 0.3, 0.5]), "a list of 2"),
        (policy(action="type == 1") | {"n_types": 1}, "names a type"),
        (
            {"estimators": ["corrected"], "surrogate": {"proxies": []}},
            "needs error_rates or a validated sample",
        ),
        ({"record": "exakt"}, "The nearest valid choice is 'exact'."),
        ({"record": "exact", "estimators": ["drl", "lure"]}, "'lure' is for a record that may be wrong"),
        ({"source": "persuasion", "data": "corpus", "record": "exact"}, "takes no record"),
        (TABLE | {"columns": COLUMNS | {"propensity": 75}}, "propensity holds 75. A chance is from 0 to 1."),
        (TABLE | {"second_record": "emar"}, "The nearest valid choice is 'columns.second_record'."),
        ({"error_rates": [[1.0]]}, "error_rates"),
        ({"study": "../elsewhere"}, "cannot name a folder"),
        ({"data": "visits.csv"}, "Set source as well"),
        ({"source": "mimic3"}, "needs data"),
        ({"source": "table", "data": "visits.csv"}, "needs columns"),
        (TABLE, "needs policies"),
        (TABLE | policy(action="spb < 100"), "is not a state column. The nearest valid choice is 'sbp'."),
        (TABLE | {"columns": {"subjct": "id"}}, "The nearest valid choice is 'columns.subject'."),
        ({"source": "persuasion", "data": "corpus", "gamma": 0.5}, "takes no gamma"),
        ({"higher_is_better": True}, "SOFA is a cost"),
    ],
)
def test_a_mistake_gets_one_line(given, expected):
    with pytest.raises(InputError) as refusal:
        read_config(given)
    assert expected in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("label", ["drug A", "5-FU", ">10 mg"])
def test_a_table_may_name_its_actions_freely(label):
    assert read_config(TABLE | policy(action=label)).settings()["question"]["policies"] == [["mine", label]]


def test_numbers_that_arrive_as_text_plan_the_same_jobs():
    as_text = read_config({"gamma": "5e-1", "surrogate": {"fluid_threshold_ml": "250"}})
    assert as_text.settings() == read_config({"gamma": 0.5}).settings()


def test_names_stay_as_typed_and_numbers_stay_numbers(tmp_path):
    text = """
        study: 1.10
        source: table
        data: 2024_01
        gamma: 0.50
        columns: {subject: id, time: 010, state: [1.50, x], action: a, reward: r, proxies: 2.0e+1}
        policies: [{name: 0.50, action: 1.0}]
    """
    (path := tmp_path / "config.yaml").write_text(text)
    config = read_config(keep_names(yaml.safe_load(text), [path]))
    assert (config.study, config.data, config.policies[0].name) == ("1.10", "2024_01", "0.50")
    assert (config.columns.time, *config.columns.state, *config.columns.proxies) == (
        "010",
        "1.50",
        "x",
        "2.0e+1",
    )
    assert (config.gamma, config.policies[0].action) == (0.5, 1)
    assert keep_names(yaml.safe_load(text) | {"study": 7}, [path], ["study=007"])["study"] == "007"


@pytest.mark.parametrize("name", ["2024_01", "1.10"])
def test_snakemake_writes_to_the_folder_that_was_typed(name, workspace, tmp_path):
    printed = workspace(tmp_path).run("simulate", "--dry-run", "--config", f"study={name}")
    assert f"results/{name}/raw" in printed
    assert [path.name for path in (tmp_path / "results").iterdir()] == [name]


def test_sections_inherit_the_seed_and_the_number_of_types():
    config = read_config({"seed": 7, "n_types": 3, "factors": {"seed": 1}})
    assert (config.hospital.seed, config.model.seed, config.factors.seed) == (7, 7, 1)
    assert (config.model.n_types, config.factors.n_types, config.hospital.n_types) == (3, 3, 2)


@pytest.mark.parametrize(
    ("given", "corrects"),
    [
        ({}, False),
        ({"error_rates": [[0.9, 0.1], [0.2, 0.8]]}, True),
        ({"surrogate": {"mode": "as_charted"}}, True),
        (TABLE | policy(action=1) | {"columns": COLUMNS | {"second_record": "emar"}}, True),
        (TABLE | policy(action=1) | {"columns": COLUMNS | {"proxies": ["level"]}}, False),
    ],
)
def test_corrected_joins_the_default_estimators_when_it_can_run(given, corrects):
    assert ("corrected" in read_config(given).settings()["question"]["estimators"]) == corrects


@pytest.mark.parametrize("exact", [{"record": "exact"}, {"model": {"record": "exact"}}])
def test_an_exact_record_runs_drl_alone_unless_more_is_asked_for(exact):
    found = read_config(exact).settings()
    assert (found["model"]["record"], found["question"]["estimators"]) == ("exact", ["drl"])
    assert (found["model"]["n_types"], found["factors"]["n_types"], found["analyses"]) == (1, 1, [])
    more = {"n_types": 2, "analyses": ["sensitivity"], "estimators": ["corrected"]}
    found = read_config(exact | more).settings()
    assert (found["model"]["n_types"], found["analyses"]) == (2, ["sensitivity"])


def test_an_uncertain_record_has_every_default():
    found = read_config({}).settings()
    assert found["question"]["estimators"] == ["lure", "posterior", "drl"]
    assert (found["model"]["n_types"], found["analyses"]) == ("auto", ["sensitivity", "rehearsal"])


def test_the_manual_lists_every_key_and_no_other():
    listed, section = set(), ()
    for line in (REPOSITORY / "config" / "README.md").read_text().splitlines():
        if line.startswith("## "):
            section = tuple(re.findall(r"^## `(\w+)`", line))
        elif key := re.match(r"\| `(\w+)` \|", line):
            listed.add((*section, key[1]))
    assert listed == set(all_keys()), "run: envs/run python .ci/config_reference.py"


@pytest.mark.parametrize("path", sorted((REPOSITORY / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    given = yaml.safe_load(path.read_text())
    assert read_config(given).source == given["source"]


def test_the_conda_environment_has_the_pinned_versions():
    pins = (REPOSITORY / "envs" / "requirements.txt").read_text().splitlines()
    environment = yaml.safe_load((REPOSITORY / "envs" / "environment.yaml").read_text())
    assert set(environment["dependencies"][-1]["pip"]) <= set(pins)
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins if not pin.startswith("#"))


def test_the_snakefile_imports_no_numerical_library():
    code = "import sys, unseen.planning.snakefile; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pandas", "duckdb", "torch", "mlflow"} & set(loaded.split())
