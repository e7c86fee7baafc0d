from unicodedata import normalize

from handmade import PATIENT
from sevscore.names import near_miss
from sevscore.scoring.inputs import PatientReader


def test_a_decomposed_accent_is_the_same_level(scorer):
    features = [
        feature.model_copy(update={"levels": ["aucune", "légère", "sévère"]}) if feature.name == "pain" else feature
        for feature in scorer.sidecar.features
    ]
    row, _ = PatientReader(features).read(PATIENT | {"pain": normalize("NFD", " SÉVÈRE")})
    assert row[-1] == 2


def test_a_near_miss_is_a_misspelling_or_has_a_unit():
    known = ["Age (years at entry)", "heart_rate"]
    assert [near_miss(name, known) for name in ["age", "Hart rate", "zzz"]] == [*known, None]
