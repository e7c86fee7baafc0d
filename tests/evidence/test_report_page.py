"""The report as a page."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from judged import held_out, simulate

from handmade import FEATURES, write_model
from sevscore import Scorer
from sevscore.artifact.sidecar import Card, Formula, Term
from sevscore_training import evidence, report
from sevscore_training.cohort import Subgroups
from sevscore_training.report import formats, terminal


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
    evaluation = evidence.evaluate(replace(cohort, existing_score=cohort.values[:, 0]), model, markup)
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
