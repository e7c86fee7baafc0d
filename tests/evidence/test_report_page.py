"""The report as a page."""

import json
import re
import shutil
from copy import deepcopy
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from judged import held_out, simulate
from playwright.sync_api import expect, sync_playwright
from scipy.special import expit

from handmade import FEATURES, write_model
from sevscore import Scorer
from sevscore.artifact.sidecar import Card, Formula, Term
from sevscore.cli.overview import overview
from sevscore_training import evidence, report
from sevscore_training.cohort import ExistingScore, Subgroups
from sevscore_training.evidence import performance
from sevscore_training.report import confusion, figures, formats, terminal


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.parts = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.lasttag != "style":
            self.parts.append(data)


def validated(scorer, cohort, **fields):
    scorer = Scorer(scorer.name, scorer.sidecar.model_copy(update=fields), scorer.onnx)
    metrics = evidence.gather(cohort, held_out(cohort, scorer), scorer, 0)
    return Scorer(scorer.name, scorer.sidecar.model_copy(update={"metrics": metrics}), scorer.onnx)


@pytest.fixture(scope="module")
def model(scorer):
    term = Term(feature="age", weight=0.03125, interval=(0.021, 0.042), weight_per_sd=0.7)
    card = Card(intended_use="Ordering the ward round", horizon_days=30)
    return validated(scorer, simulate(scorer), card=card, formula=Formula(intercept=-11.3125, terms=[term]))


@pytest.fixture(scope="module")
def html(model):
    return report.render(model)


def test_it_shows_the_sidecars_figures(model, html):
    text, metrics = Page(html).text, model.sidecar.metrics
    for figure, style in [(metrics["overall"]["orc"], ".3f"), (metrics["boundaries"][1]["npv"], ".1%")]:
        low, high = (format(figure[end], style).rstrip("%") for end in ("low", "high"))
        assert f"{figure['value']:{style}} ({low} to {high})" in text
    assert "Intercept −11.3125 age (years) 0.03125 0.021 to 0.042" in text
    assert model.version in text
    assert model.sidecar.threshold_meaning in text


def test_what_only_the_author_knows_is_shown_as_missing(html):
    text = Page(html).text
    assert "Intended use Ordering the ward round Population Missing" in text
    assert "Horizon 30 days" in text
    assert "in the config's [card]" in text


def test_it_is_one_repeatable_file_with_every_picture(model, html):
    page = Page(html)
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    targets = {value for name, value in page.attributes if name == "id"}
    assert {value[1:] for name, value in page.attributes if name.endswith("href")} <= targets
    assert page.tags.count("svg") == 2 + 4 + 2 + 3  # Score, calibration, decision curves, numbers' effects.
    assert html == report.render(model)


def test_a_demo_opens_with_its_warning(scorer):
    text = Page(report.render(validated(scorer, simulate(scorer), card=Card(demo=True)))).text
    assert text.index("not for patient care") < text.index("Do not deploy") < text.index("In plain words")


def test_users_words_stay_text(tmp_path):
    markup = '"><script>x</script>{{ 7*7 }}'
    names = ["_$\\frac{$ <i>", "重症 &amp;", markup]
    features = [f.model_copy(update={"name": f.name + markup, "unit": "$^$<u>"}) for f in FEATURES]
    features[-1] = features[-1].model_copy(update={"levels": names})
    scorer = Scorer.load(write_model(tmp_path / "m", features=features, categories=names))
    groups = {markup: Subgroups(names, np.arange(1500) % 3)}
    cohort = simulate(scorer, subgroups=groups, notices=[markup], leaking=[markup], left_out={markup: 1})
    model = validated(scorer, cohort, card=Card(title=markup, author=markup))
    evaluation = evidence.evaluate(replace(cohort, existing_scores=[ExistingScore(markup, cohort.values[:, 0])]), model)
    for html in (report.render(model), report.render(model, evaluation)):
        assert not {"script", "i", "u"} & set(Page(html).tags)
        drawn = Page(html[html.index("<svg") : html.index("</svg>")]).text
        assert names[0] in drawn
        assert names[1] in drawn


@pytest.mark.parametrize("rows", [10, 35])
@pytest.mark.parametrize("outcomes", [[0, 1], [0] * 9 + [2], [2, 1, 0]])
def test_a_tiny_evaluation_shows_undefined_figures_as_such(model, rows, outcomes):
    cohort = simulate(
        model, rows, outcomes=np.resize(outcomes, rows), subgroups={"all": Subgroups(["a"], np.zeros(rows, int))}
    )
    cohort.values[:, 2] = np.nan
    evaluation = evidence.evaluate(cohort, model)
    json.dumps(evaluation, allow_nan=False)
    for text in (Page(report.render(model, evaluation)).text, terminal.summarise(evaluation)):
        assert "n/a" in text
        assert "too few to validate" in text
        assert not re.search(r"\b(nan|inf)\b", text, re.IGNORECASE)


@pytest.mark.parametrize("size", [2, 10])
def test_any_number_of_categories(tmp_path, size):
    names, thresholds = [f"grade {k}" for k in range(size)], np.linspace(0, 1, size - 1).tolist()
    scorer = Scorer.load(write_model(tmp_path / "m", categories=names, thresholds=thresholds))
    page = Page(report.render(validated(scorer, simulate(scorer))))
    assert page.tags.count("svg") == 2 + (2 * size - 2) + (size - 1) + 3


def test_rounding_never_claims_none_or_all():
    assert [formats.share(value) for value in (0, 0.001, 0.5, 0.999, 1)] == [
        "0%",
        "under 1%",
        "50%",
        "over 99%",
        "100%",
    ]
    assert formats.figure(-0.0001) == "0.00"


def with_metrics(model, metrics):
    return Scorer(model.name, model.sidecar.model_copy(update={"metrics": metrics}), model.onnx)


def test_every_report_of_a_model_has_the_same_effects():
    model = Scorer.load(Path(__file__).parents[1] / "frozen/model-format-1-auto")
    first, second = (evidence.evaluate(simulate(model, 200, seed), model) for seed in (1, 2))
    assert first["effects"] == second["effects"]
    assert "TRIPOD+AI checklist" in report.render(model, first)
    assert "TRIPOD+AI checklist" in report.render(model)


def test_effects_are_ordered_and_drawn_by_the_figures_shown(model):
    metrics = deepcopy(model.sidecar.metrics)
    for effect in metrics["effects"]:
        peak = {"age": 1.0, "lactate": -2.08}.get(effect["feature"], 0.06)
        effect |= {"change": [0] + [peak] * (len(effect["values"]) - 1), "if_missing": None}
    html = report.render(with_metrics(model, metrics))
    assert re.findall(r"By up to ([\d.]+)", html) == ["2.08", "1.00", "0.06"]
    assert max(map(float, re.findall(r"50%; width: ([\d.]+)%", html))) == pytest.approx(49 * 0.06 / 2.08, abs=0.05)


def test_the_summary_gives_the_largest_gap_of_the_calibration_table(model):
    metrics = deepcopy(model.sidecar.metrics)
    middle = metrics["categories"][1]
    middle["calibration"]["error"] = 0.147
    text = Page(report.render(with_metrics(model, metrics))).text
    assert f"within 14.7 percentage points of what happened. That of “{middle['category']}”" in text
    assert f"{middle['calibration']['predicted']:.1%} 14.7" in text


def test_a_rare_outcomes_calibration_curve_reaches_its_alerts():
    random = np.random.default_rng(0)
    risk = expit(random.normal(-5.5, 2, 1300))
    curve = performance.calibration_curve(risk, random.random(1300) < risk, np.arange(1300))
    assert curve[-1]["predicted"] > np.quantile(risk, 0.98)
    assert curve[-1]["predicted"] <= np.sort(risk)[-performance.SMALLEST_GROUP :].mean() + 1e-6


def test_a_calibration_plot_reaches_the_risk_at_which_alerts_start():
    panels = figures.Panels("", "")
    figures.calibration(panels, [{"predicted": 0.05, "observed": {"value": 0.05, "low": 0.03, "high": 0.08}}], 0.23)
    assert panels.axes.get_xlim()[1] > 23


@pytest.mark.parametrize("hidden", [None, 1, 4])
def test_totals_are_the_same_whatever_count_is_hidden(hidden):
    assert confusion.with_totals([[1200, 0], [hidden, 30]]) == [
        ["1,200", "0", "1,200"],
        ["few", "30", "30 + few"],
        ["1,200 + few", "30", "1,230 + few"],
    ]


def test_the_terminal_shows_a_missing_interval_as_such(model):
    metrics = deepcopy(model.sidecar.metrics)
    metrics["overall"]["orc"] |= {"low": None, "high": None}
    [table] = [part for part in overview(with_metrics(model, metrics)) if "Held out" in str(part.title)]
    assert next(table.columns[2].cells) == "n/a"


def test_it_ends_with_every_tripod_item(model, html):
    parts = {
        3: "abc",
        5: "ab",
        6: "abc",
        8: "abc",
        9: "abc",
        12: "abcdefg",
        18: "abcdef",
        20: "abc",
        23: "ab",
        27: "abc",
    }
    numbers = [f"{item}{part}" for item in range(1, 28) for part in parts.get(item, [""])]
    checklist = html[html.rindex("<h2") :]
    assert re.findall(r'<th scope="row">(\d+[a-g]?)', checklist) == numbers
    assert "17 Ethics approval and consent All of it" in Page(checklist).text
    assert "#drift" not in checklist
    external = report.render(model, evidence.evaluate(simulate(model, 200, seed=1), model))
    assert "#drift" in external[external.rindex("<h2") :]


def test_it_reads_on_a_phone_and_on_paper(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    names = [f"Admitted to intensive care or died within thirty days of arrival, grade {k}" for k in range(3)]
    scorer = Scorer.load(write_model(tmp_path / "m", categories=names))
    model = validated(Scorer('ward "7" </style>', scorer.sidecar, scorer.onnx), simulate(scorer))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.set_content(report.render(model))
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        sizes = "all => all.map(t => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a)"
        assert min(page.locator(".pair svg text").evaluate_all(sizes)) > 10
        for figure in page.locator(".pair figure").all():
            expect(figure).to_contain_text("grade 2")

        cues = "all => all.map(box => [box.scrollWidth > box.clientWidth, getComputedStyle(box, '::before').fontSize])"
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        found = {(is_cut, size != "0px") for is_cut, size in page.locator(".scroll").evaluate_all(cues)}
        assert found == {(True, True), (False, False)}

        page.emulate_media(media="print")
        expect(page.locator("table.card")).to_have_css("break-inside", "avoid")
        expect(page.locator("table.tripod")).to_have_css("break-inside", "auto")
        footer = page.evaluate("[...document.styleSheets[0].cssRules].at(-1).cssRules[0].style.content")
        assert json.loads(footer) == f"{model.name}, version {model.version}"
