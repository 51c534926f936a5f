from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch

from benchmarks.accuracy.ensemble.pools import simulated
from foretrain import InputError, rank_ensembles
from foretrain.core.tables import write_csv

POOL = simulated("", np.linspace(0.7, 0.9, 4), classes=3, correlation=0.2, seed=0)
VOTES = dict(zip("abcd", POOL.votes[:, :200], strict=True))
IDS = np.array([f"photos/{row:03}.jpg" for row in range(200)])
NAMES = np.array(["=cat", "고양이", "target"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def summary(ranking):
    return {member.name: member.accuracy.value for member in ranking.members}, ranking.ensembles[0].members


def assert_clean(given, votes=VOTES):
    (found, best), (expected, expected_best) = summary(rank_ensembles(given)), summary(rank_ensembles(votes))
    assert found == pytest.approx(expected, abs=1e-4)
    assert best == expected_best


def shuffled(columns, seed):
    order = np.random.default_rng(seed).permutation(len(next(iter(columns.values()))))
    return {name: np.asarray(cells)[order] for name, cells in columns.items()}


def written(name, columns):
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pa.table(columns), name)
    else:
        write_csv(name, columns)
    return name


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"Image ID": IDS},
        {"photo": IDS},
        {"Unnamed: 0": np.arange(200), "id": IDS},
        {"Remarks": [None] * 198 + ["blurred", "ask again"]},
        *({name: POOL.truth[:200]} for name in ("y_true", "y", "y_test", "gt", "expected", "true_y")),
    ],
)
def test_a_wide_table(suffix, extra):
    assert_clean(written(f"wide{suffix}", extra | VOTES))


def test_a_table_in_memory_and_an_array_of_all_members():
    assert_clean(pa.table({"id": IDS} | VOTES))
    np.save("all.npy", POOL.votes[:, :200].T)
    assert_clean("all.npy", list(VOTES.values()))


@pytest.mark.parametrize("header", [("task", "worker", "label"), ("id", "Model", "prediction")])
def test_a_long_table(header):
    cells = np.tile(IDS, 4), np.repeat(list(VOTES), 200), np.concatenate(list(VOTES.values()))
    assert_clean(written("long.csv", shuffled(dict(zip(header, cells, strict=True)), 0)))


def test_a_file_for_each_model_is_joined_by_id():
    columns = [{"id": IDS, "prediction": NAMES[votes], "confidence": votes / 7} for votes in VOTES.values()]
    assert_clean([written(f"{name}.csv", shuffled(columns[seed], seed)) for seed, name in enumerate(VOTES)])


@pytest.mark.parametrize("header", [["prediction", "photo"], ["Unnamed: 0", "photo", "prediction"]])
@pytest.mark.parametrize("rows", [15, 200])
def test_ids_are_found_under_any_name_in_any_column(header, rows):
    kept, files = {name: votes[:rows] for name, votes in VOTES.items()}, []
    for seed, (name, votes) in enumerate(kept.items()):
        columns = shuffled({"photo": IDS[:rows], "prediction": votes}, seed) | {"Unnamed: 0": np.arange(rows)}
        files.append(written(f"{name}.csv", {column: columns[column] for column in header}))
    assert_clean(files, kept)


def test_pandas_objects_are_aligned_by_index_and_by_class():
    assert_clean(
        {
            name: pd.Series(votes).sample(frac=1, random_state=ord(name)) if name != "a" else pd.Series(votes)
            for name, votes in VOTES.items()
        }
    )
    scores = {name: np.eye(3)[votes] * 0.7 + 0.1 for name, votes in VOTES.items()}
    frames = {
        name: pd.DataFrame(matrix, IDS, np.array(["x", "y", "z"]))
        .sample(frac=1, random_state=seed)
        .iloc[:, np.roll(range(3), seed)]
        for seed, (name, matrix) in enumerate(scores.items())
    }
    assert_clean(frames, scores)


def test_labels_in_pandas_objects_find_their_samples():
    truth, table = POOL.truth[:200], pd.DataFrame({"id": IDS} | VOTES)
    exact = {name: np.mean(votes == truth) for name, votes in VOTES.items()}
    by_id = pd.Series(truth, IDS).sample(frac=1, random_state=0)
    for predictions, labels in (
        (table, by_id),
        (table, by_id.rename_axis("photo").reset_index(name="label")),
        (table, pd.Series(truth)),
        (VOTES, pd.Series(truth, np.arange(200)[::-1])),  # as train_test_split leaves it
    ):
        assert summary(rank_ensembles(predictions, labels=labels))[0] == pytest.approx(exact)
    assert rank_ensembles(table, labels=by_id[:50]).labelled == 50


def test_paths_can_be_given_names():
    assert_clean({name: written(f"run-{name}.csv", {"prediction": votes}) for name, votes in VOTES.items()})


def test_a_class_that_only_one_member_knows_is_named():
    renamed = rank_ensembles(VOTES | {"b": np.where(VOTES["b"] == 2, 7, VOTES["b"])})
    assert renamed.findings[0].message == "Only b ever answers '7'."
    assert not any(finding.warning for finding in rank_ensembles(VOTES).findings)


def test_spellings_of_one_class_are_one_class():
    np.save("a.npy", VOTES["a"].astype(np.float32))
    np.savetxt("b.csv", VOTES["b"], header="b", comments="")
    written("c.csv", {"prediction": [f"{vote}.0" for vote in VOTES["c"]]})
    written("d.parquet", {"prediction": [f"0{vote}" for vote in VOTES["d"]]})
    assert_clean(["a.npy", "b.csv", "c.csv", "d.parquet"])
    words = np.array(["cat", "dog", "eel"])
    assert_clean(
        {name: (np.char.upper(words) if name == "a" else words)[votes] for name, votes in VOTES.items()}
    )


def test_accents_are_one_class_however_they_are_encoded():
    composed, decomposed = (np.array([word, "b", "c"]) for word in ("caf\u00e9", "cafe\u0301"))
    assert_clean({name: (decomposed if name == "a" else composed)[votes] for name, votes in VOTES.items()})


def test_classes_that_differ_only_in_case_stay_apart():
    assert_clean({name: np.array(["a", "A", "b"])[votes] for name, votes in VOTES.items()})


def test_probabilities_are_aligned_by_class_name():
    scores = {name: np.eye(3)[votes] * 0.7 + 0.1 for name, votes in VOTES.items()}
    scores["d"] = np.eye(3)[VOTES["d"].clip(0, 1)]  # one-hot, and never the third class
    orders = {"a": [0, 1, 2], "b": [2, 0, 1], "c": [1, 2, 0], "d": [1, 0]}
    files = [
        written(f"{name}.csv", shuffled({"id": IDS} | {NAMES[c]: scores[name][:, c] for c in order}, seed))
        for seed, (name, order) in enumerate(orders.items())
    ]
    Path("a.csv").write_text(
        Path("a.csv").read_text().replace(",", ";").replace("0.", "0,").replace(",jpg", ".jpg")
    )
    assert_clean(files, scores)


def test_a_column_of_scores_is_the_chance_of_class_one():
    chances = {name: np.where(votes > 0, 0.8, 0.3) for name, votes in VOTES.items()}
    assert_clean(
        written("scores.csv", chances), {n: np.stack([1 - p, p], axis=1) for n, p in chances.items()}
    )


@pytest.mark.parametrize("blank", [None, "NaN", "NA"])
def test_an_empty_cell_is_an_abstention(blank):
    cells = [blank if row % 4 == 0 else str(vote) for row, vote in enumerate(VOTES["a"])]
    assert_clean(
        written("t.csv", VOTES | {"a": cells}),
        VOTES | {"a": np.where(np.arange(200) % 4, VOTES["a"], np.nan)},
    )


def test_missing_ids_are_named():
    files = [written(f"{name}.csv", {"id": IDS, "prediction": votes}) for name, votes in VOTES.items()]
    written("b.csv", {"id": IDS[1:], "prediction": VOTES["b"][1:]})
    assert rank_ensembles(files).findings[0].message == "b.csv lacks 1 of the 200 ids: 'photos/000.jpg'."


def test_files_of_one_name_are_told_apart_by_folder():
    files = [written(f"{name}/out.csv", {"prediction": votes}) for name, votes in VOTES.items()]
    assert {member.name for member in rank_ensembles(files).members} == set(files)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"id": IDS[[0, *range(199)]], "prediction": VOTES["b"]}, "repeats ids: 'photos/000.jpg"),
        ({"id": [None, *IDS[1:]], "prediction": VOTES["b"]}, "no id in row 1"),
        ({"id": np.char.upper(IDS), "prediction": VOTES["b"]}, "lacks 200 of the 400"),
        ({"prediction": VOTES["b"][1:]}, "199 samples"),
        ({"id": IDS, "prediction": NAMES[VOTES["b"]]}, "none of those"),
        ({"id": IDS, "x": VOTES["b"] * 1.5, "y": VOTES["c"] - 0.5}, "`kind`"),
        ({"id": IDS, "guess": NAMES[VOTES["b"]], "score": np.arange(200) / 200}, "text, in column 'guess'"),
        ({"id": IDS, "label": VOTES["b"], "score": np.arange(200) / 200}, "either could be"),
        ({"1": VOTES["b"]}, "starts with predictions"),
        ({"id": IDS}, "no column of predictions"),
        ({"id": [], "prediction": []}, "no rows"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(columns, cause):
    files = [written("a.csv", {"id": IDS, "prediction": VOTES["a"]}), written("b.csv", columns)]
    with pytest.raises(InputError, match=cause) as refusal:
        rank_ensembles(files)
    assert ".csv" in str(refusal.value)


def test_arrays_that_cannot_be_used_are_refused():
    np.save("two.npy", np.full((5, 2), 1 / 2))
    np.save("three.npy", np.full((5, 3), 1 / 3))
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    np.save("sideways.npy", np.zeros((3, 5000), int))
    for files, cause in (
        (["two.npy", "three.npy"], "three.npy has 3"),
        (["two.npy", "pickled.npy"], "Cannot read pickled.npy"),
        (["two.npy", "two.npy"], "given twice"),
        (["two.npy"], "one model's output"),
        (["sideways.npy"], "5,000 members"),
    ):
        with pytest.raises(InputError, match=cause):
            rank_ensembles(files)


@pytest.mark.parametrize("column", ["file", "photo"])
def test_names_outrank_ids_that_only_count_the_rows(column):
    tables = [shuffled({column: IDS, "prediction": votes}, seed) for seed, votes in enumerate(VOTES.values())]
    assert_clean(
        [
            written(f"{name}.csv", {"id": np.arange(200)} | table)
            for name, table in zip(VOTES, tables, strict=True)
        ]
    )


@pytest.mark.parametrize("rest", [10, 12.5])
@pytest.mark.parametrize("classes", ["xyz", ("x", "y", "target")])
def test_percentages_are_probabilities(rest, classes):
    def files(scale):
        chances = {
            name: (rest + (100 - 3 * rest) * np.eye(3, dtype=int)[votes]) / scale
            for name, votes in VOTES.items()
        }
        return [
            written(f"{name}.csv", {"id": IDS} | dict(zip(classes, rows.T, strict=True)))
            for name, rows in chances.items()
        ]

    (found, best), (expected, expected_best) = (summary(rank_ensembles(files(scale))) for scale in (1, 100))
    assert (found, best) == (pytest.approx(expected), expected_best)


def test_minus_one_is_no_answer_beside_classes_from_zero():
    silent = np.arange(200) % 3 == 0
    marked = VOTES | {"d": np.where(silent, -1, VOTES["d"])}
    assert_clean(written("t.csv", marked), VOTES | {"d": np.where(silent, np.nan, VOTES["d"])})
    assert "-1" in rank_ensembles(marked).findings[0].message
    signs = {name: np.sign(votes - 0.5).astype(int) for name, votes in VOTES.items()}
    for ranking in (rank_ensembles(marked, kind="classes"), rank_ensembles(signs)):
        assert {member.answered for member in ranking.members} == {1}


def test_a_long_table_with_the_truth_beside_the_answers():
    columns = {
        "id": np.tile(IDS, 4),
        "model": np.repeat(list(VOTES), 200),
        "label": np.tile(POOL.truth[:200], 4),
    }
    answers = np.concatenate(list(VOTES.values()))
    assert_clean(written("long.csv", columns | {"y_hat": answers}))
    with pytest.raises(InputError, match="one of 'said', rename it"):
        rank_ensembles(written("long.csv", columns | {"said": answers}))


def test_unusual_parquet_columns():
    hashes = pa.array([bytes([255, row]) for row in range(200)])
    times = pa.array(2**62 + np.arange(200), pa.timestamp("us"))
    for extra in ({"id": hashes}, {"id": times}, {"expires": times}, {"key": hashes}):
        assert_clean(written("t.parquet", extra | VOTES))
    pyarrow.parquet.write_table(pa.table(list(VOTES.values()), names=list("abca")), "twice.parquet")
    with pytest.raises(InputError, match="'a'"):
        rank_ensembles("twice.parquet")


@pytest.mark.parametrize(("names", "slip"), [(("cat", "dog"), "cta"), ("012", "1.5"), ("01", "O")])
@pytest.mark.parametrize("seed", range(4))
def test_one_mistyped_cell_is_named_and_moves_the_estimates_little(names, slip, seed):
    pool = simulated("", np.linspace(0.7, 0.9, 5), classes=len(names), correlation=0.3, seed=seed)
    clean = dict(zip("abcde", np.array(list(names), object)[pool.votes[:, :60]].tolist(), strict=True))
    typed = rank_ensembles(written("t.csv", clean | {"c": [slip, *clean["c"][1:]]}))
    assert typed.findings[0].message == f"Only c ever answers '{slip}'."
    assert summary(typed)[0] == pytest.approx(summary(rank_ensembles(clean))[0], abs=2 / 60)


def test_a_stray_full_stop_is_named_and_changes_nothing():
    clean = {name: np.array(["cat", "dog", "eel"])[votes].tolist() for name, votes in VOTES.items()}
    first = clean["a"][0]
    assert_clean(path := written("t.csv", clean | {"a": [f"{first}.", *clean["a"][1:]]}), clean)
    expected = f"Read '{first}.' as '{first}', since only stray punctuation differs."
    assert rank_ensembles(path).findings[0].message == expected
    typed, plain = (rank_ensembles(clean, labels={0: label}) for label in (f"{first}.", first))
    assert summary(typed) == summary(plain)


def test_preferences_from_one_to_two_are_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"between 0 and 1.*score - 1"):
        rank_ensembles(written("judges.csv", {name: 1.1 + votes / 3 for name, votes in VOTES.items()}))


@pytest.mark.parametrize("given", [None, 5, object(), {"a": object(), "b": None}, [[1, [2]], [1, 2]], b"ab"])
def test_predictions_of_the_wrong_type_are_refused(given):
    with pytest.raises(InputError):
        rank_ensembles(given)


def test_tensors_are_read_as_arrays_are():
    scores = np.eye(3)[POOL.votes[:, :200]] / 2 + np.array([0.25, 0.125, 0.125])
    tensors = torch.tensor(scores, dtype=torch.bfloat16, requires_grad=True)
    assert_clean(tensors, scores)
    assert_clean(dict(zip("abcd", tensors, strict=True)), dict(zip("abcd", scores, strict=True)))
    truth = torch.tensor(POOL.truth[:200])
    for given, plain in (
        (truth.bfloat16(), truth.tolist()),
        ({row: truth[row] for row in range(0, 200, 5)}, {row: int(truth[row]) for row in range(0, 200, 5)}),
    ):
        assert summary(rank_ensembles(VOTES, labels=given)) == summary(rank_ensembles(VOTES, labels=plain))


def test_rounds_of_labels_may_be_in_any_format_of_table():
    pd.DataFrame({"id": [0, 50, 99], "label": POOL.truth[[0, 50, 99]]}).to_feather("round.feather")
    assert rank_ensembles(VOTES, labels=["round.feather"]).labelled == 3
