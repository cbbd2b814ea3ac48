import numpy as np
import onnxruntime
import pandas as pd
import pytest
from files.tickets import tickets
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.files.export import libsvm, onnx
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


@pytest.fixture
def frame():
    frame = tickets(400).drop(columns="note")
    is_gap = np.random.default_rng(5).random(400) < np.where(frame.topic == "billing", 0.05, 0.5)
    return frame.assign(plan=frame.plan.mask(is_gap))


def gaps_of(frame, rows=None):
    names = Model.fit(sx.LogisticRegression(), as_table(frame, target="topic"), rows).names()
    return [name.removesuffix(" is missing") for name in names if name.endswith(" is missing")]


def test_telling_gaps_raise_held_out_accuracy(frame):
    assert gaps_of(frame) == ["age", "plan"]
    assert sx.compare(frame, methods="logistic", folds=3, C=1).methods["logistic"].accuracy > 0.75


def test_gaps_get_no_column_if_they_are_random_repeated_or_told_by_another_column(frame):
    random = np.random.default_rng(1)
    noise = {f"x{j}": np.where(random.random(400) < 0.2, np.nan, random.normal(size=400)) for j in range(30)}
    more = frame.assign(**noise, twice=2 * frame.age, has_plan=frame.plan.notna())
    assert gaps_of(more) == ["age"]


def test_only_the_training_rows_decide(frame):
    frame.loc[:199, "age"] = np.where(np.arange(200) % 3, np.arange(200) / 7, np.nan)
    assert "age" not in gaps_of(frame, np.arange(200))
    assert "age" in gaps_of(frame, np.arange(200, 400))


def test_an_unseen_level_is_no_gap(frame):
    model = Model.fit(sx.LogisticRegression(), as_table(frame))
    with pytest.warns(UserWarning, match="unseen level"):
        rows = model.transform(pd.DataFrame({"age": 40, "plan": ["new", None, frame.plan.mode()[0]]}))
    assert rows[:, -1].tolist() == [0, 1, 0]
    assert_allclose(rows[0], rows[2])


@pytest.mark.filterwarnings("ignore:Took")
@pytest.mark.parametrize("has_category", [True, False])
def test_onnx_keeps_the_gaps_and_libsvm_refuses_them(has_category, frame, tmp_path):
    frame = frame if has_category else frame.assign(plan=np.sin(np.arange(400)))
    model, path = Model.fit(sx.LinearSVC(), as_table(frame)), str(tmp_path / "model.onnx")
    onnx.write(model, path)
    if has_category:
        frame.loc[:2, "plan"] = "new", "NA", "?"
        inputs = {"age": frame[["age"]].to_numpy(), "plan": frame[["plan"]].fillna("").to_numpy(object)}
    else:
        inputs = {"X": frame[["age", "plan"]].to_numpy()}
        with pytest.raises(ValueError, match="gaps in 'age'"):
            libsvm.write(model, path + ".txt")
    scores = onnxruntime.InferenceSession(path).run(["scores"], inputs)[0]
    assert_allclose(scores[:, 1] > scores[:, 0], model.decision_function(frame) > 0)
    assert_allclose(np.corrcoef(scores[:, 1], model.decision_function(frame))[0, 1], 1)
