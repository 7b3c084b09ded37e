import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import glmsim as api
from glmsim.distributions.families import FAMILIES
from glmsim.report import style
from glmsim.report.auc_figures import auc_effects
from glmsim.report.rate_figures import roc
from helpers import glmsim, simulated, system_program, write_config
from synthetic import fill, made_up

pytestmark = pytest.mark.xdist_group("report")

SCRIPT = "<script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    config = write_config(
        folder,
        name=SCRIPT,
        replicates=8,
        shapes={"$\\bad{$ <b>": {"location": 0.3, "phi": 2}},
        data={"family": ["beta", "simplex"], "shape": ["symmetric", "$\\bad{$ <b>"], "n": [30, 90]},
        fit={"family": ["beta", "simplex", "normal"], "link": ["logit", "identity"]},
    )
    glmsim("run", config, "-o", folder / "study")
    glmsim("report", folder / "study")
    return folder / "study"


@pytest.fixture(scope="module")
def browser():
    path = system_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


def open_alone(browser, page_file, folder):
    """Open a copy of the page away from its files, and check that it needs nothing else."""
    copy = shutil.copy(page_file, folder / "alone.html")
    page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(copy.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [copy.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert page.locator("script, b").count() == 0
    return page


def test_the_report_in_a_browser(browser, study, tmp_path):
    page = open_alone(browser, study / "report.html", tmp_path)
    assert page.title() == page.locator("h1").inner_text() == SCRIPT
    assert page.locator("h2").all_inner_texts()[:3] == ["Findings", "What was run", "What was lost"]
    assert "too few replicates" in page.locator("#part1").inner_text()
    assert page.locator("img").count() == len(list(study.glob("report/*.png"))) >= 8


def test_the_check_page_in_a_browser(browser, tmp_path):
    table = simulated("gamma", "log")
    pl.DataFrame(table).with_columns(g=pl.Series([SCRIPT, "<b>"] * 50)).write_csv(
        tmp_path / "data.csv"
    )
    arguments = ("--formula", "y ~ s(x) + g", "--model", "gamma:log", "--engine", "fast")
    glmsim("check", tmp_path / "data.csv", *arguments, "-o", tmp_path)
    page = open_alone(browser, tmp_path / "report.html", tmp_path)
    assert page.locator("img").count() == len(list(tmp_path.glob("figures/*.png"))) == 6
    assert SCRIPT in page.locator("body").inner_text()


def test_each_figure_comes_as_pdf_png_and_csv(study):
    names = {path.stem for path in study.glob("report/*.png")}
    assert {
        "shapes",
        "graph",
        "roc",
        "rmse_logit",
        "auc_family",
        "heat_fpr95",
        "zip",
        "rates_by_n",
    } <= names
    for name in names:
        assert (study / f"report/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert len(pl.read_csv(study / f"report/{name}.csv"))


def test_a_curve_of_survivors_says_so_in_the_figure(tmp_path):
    fits = made_up(tmp_path, replicates=20)
    lost = fits.column("replicate") < np.where(fits.column("fit_family") == "normal", 15, 1)
    (exhibit,) = roc(fill(fits, fits.column("effect"), 0.1, lost))
    (curve,), labels = exhibit.figure.axes[0].get_legend_handles_labels()
    assert (curve.get_color(), labels) == (style.look("normal")["color"], ["75% of fits lost"])


@pytest.mark.parametrize("replicates", [10, 60], ids=["pooled", "regression"])
def test_no_auc_figure_where_no_condition_has_both_effects(tmp_path, replicates):
    exclude = [{"n": 20, "effect": "zero"}, {"n": 90, "effect": "positive"}]
    fits = made_up(tmp_path, replicates=replicates, data={"n": [20, 90]}, exclude=exclude)
    assert auc_effects(fill(fits, fits.column("effect"), 0.1)) == []


def test_summarize_agrees_with_the_rows(study, tmp_path):
    glmsim(
        "summarize",
        study,
        "--by",
        "fit_family,fit_link",
        "--where",
        "effect=zero",
        "-o",
        tmp_path / "s.csv",
    )
    rejects = (pl.col("q025") > 0) | (pl.col("q975") < 0)
    expected = (
        api.open_study(study)
        .results.filter(effect=0)
        .group_by("fit_family", "fit_link")
        .agg(rejects.mean())
    )
    found = pl.read_csv(tmp_path / "s.csv").select("fit_family", "fit_link", "fpr95")
    assert sorted(found.rows()) == sorted(expected.rows())
    glmsim("summarize", study, "-o", study / "results.parquet", status=2)


@pytest.mark.parametrize(
    ("effect", "sentence"), [(0.3, "No condition has a zero"), (0, "power is unknown")]
)
def test_a_minimal_study_has_no_empty_panel(tmp_path, effect, sentence):
    config = write_config(tmp_path, replicates=1, data={"effect": effect}, fit={"family": "beta"})
    glmsim("run", config, "-o", tmp_path / "study")
    assert sentence in glmsim("report", tmp_path / "study").stdout
    assert set(api.open_study(tmp_path / "study").figures()) == {
        "shapes",
        "graph",
        "rmse_logit",
        "zip",
    }


def test_results_of_an_earlier_plan_are_not_reported(study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "study")
    glmsim("plan", study.parent / "study.yaml", "-o", copy, "--replicates", 9)
    assert "glmsim collect" in glmsim("report", copy, status=2).stderr


def test_each_family_has_its_own_colour():
    assert len({style.look(family)["color"] for family in FAMILIES}) == len(FAMILIES)
