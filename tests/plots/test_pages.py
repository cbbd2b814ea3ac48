"""Both pages, offline in Chromium. The report's contents are also checked without a browser."""

import re
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from separatrix import SVC, Perceptron, compare, read_table
from separatrix.plots.report import write_report
from separatrix.plots.stepping import write_trace
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.roles import Roles, table_with

ODD = "<b>$x$</b>", "_</script><!--&amp;$\\frac$"


def words_of_figures(page):
    pictures = re.findall(r"src=\"data:image/svg\+xml;base64,([^\"]+)", page)
    return ["".join(ElementTree.fromstring(b64decode(unescape(svg))).itertext()) for svg in pictures]


def test_the_report_in_a_browser(visit, odd_csv, tmp_path):
    table = read_table(odd_csv)
    comparison = compare(table, methods="svm,logistic,fisher", folds=3)
    write_report(comparison, table, tmp_path / "r.html", "<i>odd</i>.csv")
    page = visit(tmp_path / "r.html")
    text = page.inner_text("body")
    assert text.startswith(comparison.conclusion)
    assert page.locator("h2").all_inner_texts()[:2] == ["What was done to the data", "The comparison"]
    assert all(name in text for name in (*ODD, "<u>kind</u>", "<i>odd</i>.csv"))
    assert page.locator("b, i, u, script").count() == 0
    page.click("summary")
    assert "{{ 7 * 7 }}" in page.inner_text("details")
    assert page.locator("tr.best :is(th, td)").all_inner_texts() == comparison.table()[1]
    widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert len(widths) >= 8 and min(widths) > 300
    assert sum(ODD[0] in words for words in words_of_figures(page.content())) >= 4

    searched = page.locator("details li").first
    assert not searched.evaluate("(line) => line.checkVisibility()")
    page.emulate_media(media="print")
    assert searched.evaluate("(line) => line.checkVisibility()")

    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 390, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("[...document.images].every((image) => image.width >= image.naturalWidth)")
    cells = page.locator(".figures td:not(:empty)")
    assert (
        max(cells.evaluate_all("(cells) => cells.map((cell) => cell.getBoundingClientRect().right)")) <= 390
    )


def test_the_report_says_what_was_done_to_the_votes(votes, tmp_path):
    write_report(compare(votes, methods="logistic", folds=3), votes, tmp_path / "r.html", "votes.csv")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count("Filled 392 missing levels") == 1 and "Turned 16 columns of categories" in page
    assert "The columns that matter most" in page and "physician-fee-freeze" in page
    assert any("The columns that matter to logistic" in words for words in words_of_figures(page))


def test_the_report_of_a_rare_class_in_time_with_weights_and_text(tmp_path):
    generator = np.random.default_rng(0)
    is_fraud = generator.random(400) < 0.1
    words = ["the", "card", "was", "used", "at", "a", "shop", "online", "late", "again", "today"]
    frame = pd.DataFrame(
        {
            "amount": generator.normal(size=400) + 2 * is_fraud,
            "shop": generator.choice(list("abc"), 400),
            "note": [" ".join(generator.choice(words + ["stolen"] * 3 * int(k), 8)) for k in is_fraud],
        }
    )
    roles = Roles(time=np.arange(400), weights=generator.uniform(0.5, 2, 400))
    table = table_with(frame, np.where(is_fraud, "fraud", "ok"), roles)
    comparison = compare(table, methods="logistic", folds=2, C=1, recall=0.8)
    write_report(comparison, table, tmp_path / "r.html", "cards.csv")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert comparison.decision in unescape(page) and "3 columns came to 16 numbers" in page
    figures = " ".join(words_of_figures(page))
    for shown in (
        "Precision and recall: fraud",
        "at the threshold",
        "note: stolen",
        "projection of 3 columns",
    ):
        assert shown in figures


@pytest.mark.parametrize("case", ["one column", "two columns", "sparse", "a rare class", "no signal"])
def test_a_report_is_written_for_awkward_tables(iris, tmp_path, case):
    X, y = iris
    table = {
        "one column": as_table(X[:, 2:3], y),
        "two columns": as_table(X[:, 2:], y),
        "sparse": as_table(sparse.csr_array(X), y),
        "a rare class": as_table(X[:51], y[:51]),
        "no signal": as_table(np.tile(X[:10], (2, 1)), np.repeat([0, 1], 10)),
    }[case]
    comparison = compare(table, methods="linear-svm,logistic,fisher", folds=2, C=1)
    write_report(comparison, table, tmp_path / "r.html", case)
    assert len(words_of_figures((tmp_path / "r.html").read_text("utf-8"))) >= 4


def test_a_report_refuses_another_table(votes, iris, tmp_path):
    with pytest.raises(ValueError, match="not the table"):
        write_report(compare(*iris, methods="fisher", folds=2), votes, tmp_path / "r.html", "votes.csv")
    assert not list(tmp_path.iterdir())


def picture(page, name="view"):
    return page.evaluate("(name) => document.getElementById(name).toDataURL()", name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_trace_plays_pauses_and_slides(visit, odd_csv, tmp_path):
    table = read_table(odd_csv)
    steps = write_trace(Perceptron(max_iter=10), table, tmp_path / "t.html", "<i>odd</i>").estimator.trace_[0]
    page = visit(tmp_path / "t.html")
    assert all(name in page.inner_text("h1") for name in ODD) and page.locator("b, i, u").count() == 0
    assert "projection of 4 columns" in page.inner_text("main")
    slider, first = page.locator("#slider"), [picture(page), picture(page, "criterion")]

    slider.fill("7")
    status = page.inner_text("#status")
    assert status.startswith(f"Step 7 of {len(steps) - 1} · {steps[7].errors} misclassified")
    assert status.endswith(f"corrected row {steps[7].rows[0] + 1} (line {steps[7].rows[0] + 2} of the file)")
    assert float(re.search(r"criterion (\S+)", status)[1]) == pytest.approx(steps[7].criterion, rel=1e-5)
    assert picture(page) not in first and picture(page, "criterion") not in first
    page.click("#next")
    assert slider.input_value() == "8"
    page.click("#back")
    assert page.inner_text("#status") == status
    for key, frame in ("ArrowRight", "8"), ("ArrowLeft", "7"):
        page.keyboard.press(key)
        assert slider.input_value() == frame
    assert slider.bounding_box()["height"] >= 44

    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.select_option("#speed", "10")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(350)
    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(1000)
    assert slider.input_value() == "10"
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(100 * len(steps))
    assert slider.input_value() == slider.get_attribute("max") and page.inner_text("#play") == "Play"


def test_printing_keeps_the_shape_of_the_traces_panels(visit, overlapping, tmp_path):
    write_trace(SVC(), as_table(*overlapping), tmp_path / "t.html", "iris")
    page = visit(tmp_path / "t.html")
    page.emulate_media(media="print")
    stretches = page.eval_on_selector_all(
        "canvas", "all => all.map(each => each.clientWidth / each.clientHeight * each.height / each.width)"
    )
    assert stretches == pytest.approx([1] * 4, abs=0.02)


def test_the_trace_draws_a_curved_boundary_where_the_model_has_it(visit, overlapping, tmp_path):
    X, y = overlapping[0][:, 2:], overlapping[1]
    model = write_trace(SVC(), as_table(X, y), tmp_path / "t.html", "iris")
    page = visit(tmp_path / "t.html")
    for level in (-1, 0, 1):
        line = page.evaluate("(level) => cut(cellsAt(nFrames - 1), level).lines.flat()", level)
        assert model.decision_function(line) == pytest.approx(level, abs=0.02)
