import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from files.tickets import tickets
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import separatrix as sx
from separatrix.preparation import words
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


@pytest.mark.parametrize(("long", "min_df"), [(5, 2), (6, 1)])
def test_a_fold_learns_scikit_learns_tf_idf_from_its_own_rows(long, min_df, monkeypatch):
    monkeypatch.setattr(words, "_LONG", long)
    monkeypatch.setattr(words, "_BYTES_AT_A_TIME", 1000)
    frame = tickets()[["note", "topic"]]
    table, texts = as_table(frame), frame.note.fillna("")
    model = Model.prepare(None, table.take(np.arange(5)))
    oracle = TfidfVectorizer(min_df=min_df, sublinear_tf=True).fit(texts[:5])
    assert model.names() == [f"note: {word}" for word in oracle.get_feature_names_out()]
    for rows in (
        model.prepared(table.X),
        model.prepared(pickle.loads(pickle.dumps(table.X))),
        model.preparation.transform(table.X.copy()),
    ):
        assert_allclose(rows.toarray(), oracle.transform(texts).toarray())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Café, CAFE\u0301! ﬁx\t Привет\n👍", "café fix привет 👍"),
        ("नमस्ते दुनिया", "दुनिया नमस्ते"),
        ("我想退款。iPhone坏", "iphone 坏 想 想退 我 我想 款 退 退款"),
        ("ｻｰﾊﾞが", "が サ サー バ バが ー ーバ"),
    ],
)
def test_words_in_any_script(text, expected):
    assert words.read_texts(pl.Series([text]), ())[1].words.to_list() == expected.split()


@pytest.mark.parametrize("letters", ["的一是在不了有和人这中大为上个国", "あいうえおかきくけこさしすせそた"])
def test_text_with_no_spaces_is_found_and_learnt_from(letters):
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    # Only the order of two characters tells the classes apart.
    texts = ["".join(random.choice(list(letters), 9)) + ("退款", "款退")[label] for label in labels]
    frame = pd.DataFrame({"text": texts, "y": labels})
    model = Model.fit(sx.LinearSVC(), as_table(frame[:100]))
    assert np.mean(model.predict(frame[100:]) == labels[100:]) > 0.95


def test_names_and_codes_are_not_text_unless_the_user_says_so():
    frame = tickets().assign(
        who=[f"Smith, Mrs. Ann Lee{i}" for i in range(240)], code=[f"ab-cd-ef-{i}" for i in range(240)]
    )
    assert as_table(frame, target="topic").left_out == {"who": "identifier", "code": "identifier"}
    kinds = [column.kind for column in as_table(frame, target="topic", text=["who", "plan"]).schema.columns]
    assert kinds == ["number", "text", "text", "text"]


def test_rows_that_repeat_a_text_and_its_label_are_a_group():
    frame = tickets(60).dropna(subset="note")
    assert not as_table(frame).identifiers
    table = as_table(pd.concat([frame] * 3).assign(age=lambda rows: np.sin(np.arange(len(rows)))))
    assert table.schema.columns[1].kind == "text"
    assert_array_equal(*np.split(table.identifiers["note"], 3)[:2])


@pytest.mark.parametrize("form", ["csv", "parquet", "arff", "unquoted tsv"])
def test_each_format_gives_the_same_model(form, tmp_path):
    frame, path = tickets()[["note", "topic"]], tmp_path / "data"
    frame["note"] = frame.note.str.replace(" is ", ', "is" ').str.replace("Help", '"Help')
    if form == "arff":
        lines = ["?" if pd.isna(note) else f"'{note}'" for note in frame.note] + ("," + frame.topic)
        path.write_text(
            "@attribute note string\n@attribute topic {billing,delivery}\n@data\n" + "\n".join(lines)
        )
    elif form == "unquoted tsv":
        path.write_text("note\ttopic\n" + "\n".join(frame.note.fillna("") + "\t" + frame.topic))
    else:
        getattr(frame.assign(note=frame.note.str.replace(" my ", "\nmy ")), f"to_{form}")(path, index=False)
    sx.save(Model.fit(sx.LogisticRegression(), sx.read_table(path)), tmp_path / "model")
    new, expected = tickets(seed=1), Model.fit(sx.LogisticRegression(), as_table(frame))
    assert_allclose(sx.load(tmp_path / "model").decision_function(new), expected.decision_function(new))


def test_methods_with_no_penalty_keep_the_most_telling_words(monkeypatch):
    monkeypatch.setattr(words, "MOST_SELECTED", 4)
    table = as_table(tickets()[["note", "topic"]])
    names = Model.fit(sx.LeastSquaresClassifier(), table).names()
    assert names == ["note: invoice", "note: late", "note: parcel", "note: refund"]
    assert len(Model.fit(sx.LinearSVC(), table).names()) == 16


def test_exports_say_that_they_cannot_carry_text(tmp_path):
    model = Model.fit(sx.LinearSVC(), as_table(tickets()))
    for form in "onnx", "libsvm":
        with pytest.raises(ValueError, match=r"can't carry free text.*'note'"):
            sx.export(model, tmp_path / "m", form)
    assert not list(tmp_path.iterdir())


def test_a_vocabulary_that_does_not_fit_is_refused(tmp_path):
    model = Model.fit(sx.LinearSVC(), as_table(tickets()))
    short = {1: replace(model.preparation.vocabularies[1], lines="a\nb")}
    sx.save(replace(model, preparation=replace(model.preparation, vocabularies=short)), tmp_path / "model")
    with pytest.raises(ValueError, match="vocabulary"):
        sx.load(tmp_path / "model")


def test_many_sentences_are_text_even_if_all_recur_and_a_few_are_levels():
    labels = np.random.default_rng(0).integers(2, size=600)
    frame = pd.DataFrame({n: [f"i ordered {i % n} boxes of tea" for i in range(600)] for n in (7, 60)})
    assert [column.kind for column in as_table(frame, labels).schema.columns] == ["category", "text"]


def test_a_fold_whose_rows_have_no_text_still_fits():
    frame = tickets()[["note", "topic"]]
    frame.loc[12:, "note"] = None
    model = Model.fit(sx.LogisticRegression(), as_table(frame), np.arange(20, 240))
    assert np.ptp(model.decision_function(frame)) == 0
