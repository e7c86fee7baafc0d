"""The points encoder, and its card as a person would use it."""

import re
import shutil
from html import unescape

import numpy as np
import polars as pl
import pytest
from cohorts import cohort_of, graded, members_of
from playwright.sync_api import sync_playwright

from sevscore import Scorer
from sevscore.artifact.folder import POINTS_CARD
from sevscore.cli import run
from sevscore.errors import InputError, Refused
from sevscore_training import pipeline, release
from sevscore_training.model import layers
from sevscore_training.model.fitting import fit
from sevscore_training.model.points import PointsFit

TRAIN = ["--outcome", "outcome", "--order", "0,1,2"]
UNITS = ["<b>A&E</b>", "medical", "surgical"]


def admissions(rows, seed):
    """Every column counts but the breathing rate."""
    random = np.random.default_rng(seed)
    age, pulse, cold, marker, breaths = random.normal(size=(5, rows))
    frail, unit = random.integers(2, size=rows), random.integers(3, size=rows)
    unmeasured = random.random((2, rows)) < 0.2
    risk = age + 0.6 * pulse**2 + 2 * (cold > 1) + marker + frail + 1.5 * (unit == 0) + 1.5 * unmeasured[0]
    table = {
        "age": (60 + 12 * age).round(),
        "pulse": (75 + 15 * pulse.clip(-3, 3)).round(),
        "Temp": (36.7 - 0.8 * cold).round(1),
        "resp rate": (16 + breaths).round().clip(12, 20),
        "marker": np.where(unmeasured[0], np.nan, (0.3 * np.exp(marker / 2)).round(2)),
        "frail": np.where(frail, "yes", "no"),
        "unit": [None if gap else UNITS[level] for gap, level in zip(unmeasured[1], unit, strict=True)],
        "outcome": graded(risk + 0.7 * random.logistic(size=rows), (5, 3, 2)),
    }
    return pl.DataFrame(table, nan_to_null=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("points")
    admissions(1500, 0).write_csv(home / "cohort.csv")
    assert run(["train", str(home / "cohort.csv"), *TRAIN, "--encoder", "points", "--out", str(home / "model")]) == 0
    return home / "model"


class PaperCard:
    """Knows only what is printed."""

    def __init__(self, folder):
        self.page = (folder / POINTS_CARD).read_text(encoding="utf-8")
        self.lines, self.covers, self.totals = {}, {}, {}
        for name, heading, rows in self._groups("points"):
            self.lines[name] = {label: int(points) for label, points in rows}
            if ends := re.search(r"Covers (\S+) to ([^<]+)", heading):
                self.covers[name] = float(ends[1]), float(ends[2])
        for band, _, rows in self._groups("totals"):
            self.totals |= {int(total): (band, chances) for total, *chances in rows}

    def _groups(self, table):
        for group in re.search(rf'<table id="{table}">.*?</table>', self.page, re.S)[0].split("<tbody>")[1:]:
            rows = group.split("</tbody>")[0].split("<tr>")[1:]
            cells = [re.findall(r"<td.*?>(.*?)</td>", row) for row in rows]
            texts = [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]
            yield unescape(re.search("<b>(.*?)</b>", group)[1]), rows[0], texts

    def values(self, name):
        """Every line's value, and for a number each edge with its two closest neighbours."""
        labels = self.lines[name]
        missing = [None] if "missing" in labels else []
        if name not in self.covers:
            return missing + [choice for label in labels if label != "missing" for choice in label.split("; ")]
        low, high = self.covers[name]
        edges = np.array([float(edge) for label in labels for edge in re.findall(r"[\d.]+", label)])
        return missing + np.r_[low, high, edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)].tolist()

    def add_up(self, patient):
        total = 0
        for name, lines in self.lines.items():
            (points,) = [points for label, points in lines.items() if self._holds(label, patient[name])]
            total += points
        return self.totals[total]

    @staticmethod
    def _holds(label, value):
        if value is None or label == "missing":
            return value is None and label == "missing"
        if isinstance(value, str):
            return value in label.split("; ")
        low, high = re.fullmatch(r"([\d.]+)?(?: to )?(?:under ([\d.]+)| or more)", label).groups()
        return float(low or "-inf") <= value < float(high or "inf")


def as_sent(patient):
    return {name: {"yes": True, "no": False}.get(value, value) for name, value in patient.items()}


def check_card_against_scorer(folder):
    card, scorer, random = PaperCard(folder), Scorer.load(folder), np.random.default_rng(0)
    assert scorer.version in card.page
    values = {name: card.values(name) for name in card.lines}
    patients = [{name: own[random.integers(len(own))] for name, own in values.items()} for _ in range(2000)]
    given = set()
    for patient, answer in zip(patients, scorer.score_many([*map(as_sent, patients)]), strict=True):
        band, chances = card.add_up(patient)
        assert band == scorer.sidecar.band_names[int(answer["category"])]
        printed = [int({"<1%": "0", ">99%": "100"}.get(chance, chance).rstrip("%")) for chance in chances]
        assert printed == [round(100 * chance) for chance in answer["probabilities"].values()]
        given.add(band)
    assert len(given) == 3
    return card


def test_adding_up_the_printed_card_gives_the_served_band_and_chances(folder):
    card = check_card_against_scorer(folder)
    assert card.lines.keys() == {"age", "pulse", "Temp", "marker", "frail", "unit"}
    assert card.lines["marker"]["missing"] > 0
    assert UNITS[0] not in card.page


def test_the_card_ends_where_the_service_refuses(folder):
    card, scorer = PaperCard(folder), Scorer.load(folder)
    well = {"age": 40, "pulse": 70, "Temp": 37, "marker": 0.1, "frail": False, "unit": "medical"}
    assert "assess the patient now" in card.page
    for name in ("age", "pulse"):
        for end, outward in zip(card.covers[name], (-1, 1), strict=True):
            scorer.score(well | {name: end})
            with pytest.raises(Refused, match="assessed now"):
                scorer.score(well | {name: end + outward})
    assert "missing" not in card.lines["age"]


def test_an_unused_vital_sign_is_not_taken_and_is_named(cli, folder):
    scorer = Scorer.load(folder)
    assert "not even these vital signs: resp rate." in PaperCard(folder).page
    with pytest.raises(Refused, match="resp rate is no feature"):
        scorer.score({"age": 40, "pulse": 70, "Temp": 37, "frail": False, "resp rate": 45})
    shown = cli("inspect", folder)[1]
    assert "never considered: resp rate" in shown
    for name, lines in PaperCard(folder).lines.items():
        for label, points in lines.items():
            assert re.search(rf"{name} +{re.escape(label)} +{points}\b", shown)


def test_a_points_model_states_its_uncertainty(folder):
    answer = Scorer.load(folder).score({"age": 70, "pulse": 70, "Temp": 37, "frail": True})
    assert answer["score_low"] < answer["score"] - 0.01 < answer["score"] + 0.01 < answer["score_high"]


@pytest.mark.parametrize("command", ["thresholds", "recalibrate", "map"])
def test_each_command_that_changes_the_model_writes_its_card_again(cli, folder, tmp_path, command):
    site = admissions(600, 1).with_columns(pl.col("outcome").shuffle(0).clip(upper_bound=1).clip(lower_bound="outcome"))
    site.drop("resp rate").write_csv(tmp_path / "site.csv")
    (tmp_path / "map.toml").write_text("[features.marker.fhir]\nabsent = true\n")
    options = {
        "thresholds": ["--rule", "sensitivity:0.95"],
        "recalibrate": [tmp_path / "site.csv"],
        "map": ["--config", tmp_path / "map.toml"],
    }
    status, _, message = cli(command, folder, *options[command], "--out", tmp_path / "new")
    assert status == 0, message
    new, old = check_card_against_scorer(tmp_path / "new"), PaperCard(folder)
    assert new.lines == old.lines
    assert (new.totals == old.totals) == (command == "map")


def test_the_card_of_a_replaced_model_is_removed(cli, folder, tmp_path):
    out = shutil.copytree(folder, tmp_path / "model")
    assert cli("train", folder.parent / "cohort.csv", *TRAIN, "--encoder", "linear", "--out", out, "--replace")[0] == 0
    assert not (out / POINTS_CARD).exists()


def test_a_stop_shows_on_the_card_which_prints_on_one_page(folder, tmp_path):
    scorer = Scorer.load(folder)
    metrics = scorer.sidecar.metrics | {"concerns": [{"level": "stop", "message": "The risks are too low. " * 40}]}
    release.save(release.complete(scorer.sidecar, scorer.onnx, metrics), tmp_path / "stopped")
    assert "Stop" not in PaperCard(folder).page
    assert re.search("Stop: .*The risks are too low", PaperCard(tmp_path / "stopped").page, re.S)
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        page.goto((tmp_path / "stopped" / POINTS_CARD).as_uri())
        for paper in ("A4", "Letter"):
            assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def items_of(cohort):
    return {item.feature: item for item in PointsFit.of(cohort, np.arange(len(cohort.outcomes)), 0).items}


def test_a_wide_table_gives_a_small_card_with_round_cuts():
    random = np.random.default_rng(0)
    x = random.normal(size=(45, 3000))
    outcomes = graded(x[:20].sum(axis=0) + random.logistic(size=3000), (1, 1))
    items = items_of(cohort_of({f"x{i}": 100 + 15 * own for i, own in enumerate(x)}, outcomes))
    rows = [row for item in items.values() for row in item.rows]
    assert len(items) == 10
    assert items.keys() <= {f"x{i}" for i in range(20)}
    assert sum(row.points > 0 for row in rows) <= 14
    assert sum(item.most for item in items.values()) <= 30
    assert all(row.low % 5 == 0 for row in rows if row.low)


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_monotone_is_honoured_against_the_data(direction, sign):
    random = np.random.default_rng(0)
    x, flag = random.normal(size=1000), random.integers(2, size=1000)
    outcomes = graded(x**2 - 2 * sign * flag + random.logistic(size=1000) / 2, (1, 1))
    monotone = dict.fromkeys(["x", "flag"], direction)
    items = items_of(cohort_of({"x": x, "flag": flag}, outcomes, flags=["flag"], monotone=monotone))
    assert items.keys() == {"x"}
    assert (sign * np.diff([row.points for row in items["x"].rows]) > 0).all()


@pytest.mark.parametrize(("patients", "shown"), [(4, False), (5, True)])
@pytest.mark.parametrize("kind", ["number", "level", "flag", "missing"])
def test_no_line_rests_on_fewer_than_five_patients(kind, patients, shown):
    """Those few have many rows, and fare far worse than the rest. Only five or more get a line of their own."""
    owners = np.r_[np.arange(400), np.arange(400, 400 + patients).repeat(20)]
    few, coin = owners >= 400, np.arange(len(owners)) % 2
    values = {
        "number": 50.0 * few,
        "level": np.where(few, 2, coin),
        "flag": few,
        "missing": np.where(few, np.nan, coin),
    }
    kinds = {"level": {"levels": {"x": 3}}, "flag": {"flags": ["x"]}}.get(kind, {})
    outcomes = (few | (owners % 20 < 2)).astype(int)
    cohort = cohort_of({"x": values[kind]}, outcomes, patients=owners, **kinds)
    scores = layers.run(PointsFit.of(cohort, np.arange(len(owners)), 0).score(cohort.features), cohort.values)
    assert (scores[few].min() > scores[~few].max()) == shown


def test_features_that_say_nothing_are_refused():
    cohort = cohort_of({"x": np.arange(200) // 2 % 2}, np.arange(200) % 2)
    with pytest.raises(InputError, match="No feature tells the outcomes apart"):
        pipeline.fit_model(cohort, encoder="points")


def test_a_fold_has_no_say_in_the_card_that_is_judged_on_it():
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    members = members_of(cohort_of({"x": x}, graded(x + random.logistic(size=600), (1, 1))))
    before = fit(members, "points", frozenset({0})).points
    members.cohort.outcomes[members.folds.inside(0)] ^= 1
    members.points.cache_clear()
    assert fit(members, "points", frozenset({0})).points == before
