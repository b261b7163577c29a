import numpy as np
import pandas as pd
import pytest

from unseen.errors import InputError
from unseen.persuasion.splits import split_by_user
from unseen.sources.persuasion.corpus import Corpus, read_corpus
from unseen.sources.persuasion.files import find_files
from unseen.storage import load, save

TURNS = """,Unit,Turn,B4,B2
0,Hello,0,0,b
1,NA,0,1,b
2,Bye,1,0,b
3,"Hi, there.",0,0,a
4,Give?,0,0,a
5,No,0,1,a
"""
PEOPLE = """B2,B3,B4,B6,extrovert.x,agreeable.x,conscientious.x,neurotic.x,open.x
a,007,0,9,1,1,1,1,1
a,008,1,0.5,1,2,3,4,5
b,008,0,9,1,2,3,4,5
b,009,1,700,,,,,
"""


def read(folder, turns=TURNS, people=PEOPLE, limit=None):
    (folder / "full_dialog.csv").write_text(turns)
    (folder / "full_info.csv").write_text(people)
    return read_corpus(*find_files(folder), limit)


def test_turns_are_paired_and_the_persuadees_figures_are_taken(tmp_path):
    save(read(tmp_path), tmp_path / "corpus")
    corpus = load(Corpus, tmp_path / "corpus")
    assert corpus.exchanges.to_numpy().tolist() == [[0, 0, "Hi, there. Give?", "No"], [1, 0, "Hello", "NA"]]
    assert corpus.dialogues.iloc[0].tolist() == ["a", "007", "008", 0.5, 1, 2, 3, 4, 5]
    assert corpus.dialogues["openness"].isna().tolist() == [False, True]
    assert corpus.n_unanswered == 1
    assert read(tmp_path, limit=1).dialogues["dialogue"].tolist() == ["a"]


@pytest.mark.parametrize(
    ("turns", "people", "message"),
    [
        (TURNS.replace("Unit", "Units"), PEOPLE, "no column 'Unit'.*'Units'"),
        (TURNS.replace("1,NA,0,1,b\n", ""), PEOPLE, "'b' misses a turn"),
        (TURNS.replace("Bye,1", "Bye,2"), PEOPLE, "'b' misses a turn"),
        (TURNS.replace("No,0,1", "No,0,2"), PEOPLE, "row 6 has a role"),
        (TURNS, PEOPLE.replace("700", "lots"), "row 4 has no number in column 'B6'"),
        (TURNS, PEOPLE.replace("700", "-1"), "negative"),
        (TURNS, PEOPLE.replace("b,009,1", "c,009,1"), "lacks a participant of dialogue 'b'"),
        (TURNS, PEOPLE.replace("b,009,1", "b,009,0"), "repeats a role"),
        ("", PEOPLE, "not a CSV file"),
    ],
)
def test_a_damaged_corpus_is_refused(tmp_path, turns, people, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, turns, people)


def test_a_folder_without_the_corpus_is_refused(tmp_path):
    with pytest.raises(InputError, match="Set data to the folder"):
        find_files(tmp_path)


def check_splits(dialogues, splits):
    people = dialogues[["persuader", "persuadee"]].to_numpy()
    assert (sum(split.held_out.astype(int) for split in splits) == 1).all()
    for split in splits:
        assert not set(people[split.training].ravel()) & set(people[split.held_out].ravel())
        assert not set(people[split.held_out, 1]) & set(people[~split.held_out, 1])


@pytest.mark.parametrize("seed", range(5))
def test_no_user_is_on_both_sides_in_either_role(seed):
    people = np.random.default_rng(seed).integers(300, size=(250, 2)).astype(str)
    dialogues = pd.DataFrame(people, columns=["persuader", "persuadee"])
    check_splits(dialogues, split_by_user(dialogues, 2 + seed, seed))
    with pytest.raises(InputError, match="share no user"):
        split_by_user(dialogues.assign(persuader="the same"), 2, seed)


def test_the_real_corpus(shared):
    if not (shared / "persuasion-for-good").is_dir():
        pytest.skip("needs the Persuasion for Good corpus")
    corpus = read_corpus(*find_files(shared / "persuasion-for-good"))
    assert (len(corpus.dialogues), corpus.dialogues["persuadee"].nunique()) == (1017, 761)
    assert len(corpus.texts) + corpus.n_unanswered == 20_932
    splits = split_by_user(corpus.dialogues, 5, 0)
    check_splits(corpus.dialogues, splits)
    assert min(split.training.sum() for split in splits) > 1017 / 2
