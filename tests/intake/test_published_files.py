"""Real files, byte for byte as they were published."""

import json

import numpy as np
import polars as pl
import pytest
from admissions import names

from sevscore import InputError
from sevscore.tables.options import Reading
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort


@pytest.fixture
def read(public_data):
    def call(file, outcome, order, reading=None, **settings):
        config = Config(outcome=outcome, order=order.split(","), **settings)
        return read_cohort(public_data / "data" / "as-published" / file, config, Reading(**reading or {}))

    return call


def column(cohort, name):
    return cohort.values[:, names(cohort).index(name)]


def test_the_raw_eicu_table_needs_only_an_id_and_its_missing_code(public_data):
    config = Config(outcome="outcome", order=["home", "facility", "died"], id="uniquepid", missing=["-1"])
    cohort = read_cohort(public_data / "data" / "icu" / "eicu_demo.csv", config, Reading())
    assert len(cohort.values) == 1871
    assert np.nanmax(column(cohort, "age")) == 89  # The oldest are given as "> 89".
    assert np.nanmax(column(cohort, "admissionheight")) < 250  # One is 600.
    assert "patientunitstayid" not in names(cohort)


def test_wine(read):
    cohort = read("winequality-red.csv", "quality", "8,7,6,5,4,3")
    assert cohort.values.shape == (1599, 11)
    assert not any(feature.measure for feature in cohort.features)
    assert cohort.values[0].tolist() == [7.4, 0.7, 0, 1.9, 0.076, 11, 34, 0.9978, 3.51, 0.56, 9.4]


def test_titanic(read):
    cohort = read("titanic_processed_data.csv", "Survived", "1,0")
    assert np.bincount(cohort.outcomes).tolist() == [342, 549]
    assert "PassengerId" not in names(cohort)
    assert "CabinNumber" in names(cohort)


def test_hepatitis(read):
    call = "hcvdat0.csv", "Category", "0=Blood Donor,1=Hepatitis,2=Fibrosis,3=Cirrhosis"
    with pytest.raises(InputError, match="0s=suspect Blood Donor"):
        read(*call)
    cohort = read(*call, exclude=["0s=suspect Blood Donor"])
    assert (names(cohort)[0], cohort.values.shape) == ("Age", (608, 12))


def test_support(read):
    cohort = read("support2.csv", "hospdead", "0,1")
    assert names(cohort)[0] == "age"
    assert column(cohort, "age").mean() == pytest.approx(62.8, abs=0.05)


def test_triage(read):
    call = "ktas_data.csv", "KTAS_expert", "5,4,3,2,1"
    with pytest.raises(InputError, match=r'(?s)"#BOŞ!".*"\?\?"'):
        read(*call, {"encoding": "cp1254"})
    with pytest.raises(InputError, match=r'(?s)"#BO.!".*--encoding.*"\?\?"'):
        read(*call)
    cohort = read(*call, missing=["??", "#BOŞ!"])
    assert (column(cohort, "KTAS duration_min")[:2].tolist(), column(cohort, "BT")[0]) == ([5, 3.95], 36.6)
    assert np.isnan(column(cohort, "NRS_pain")).sum() == 556
    assert not {"Chief_complain", "Diagnosis in ED"} & {*names(cohort)}


def test_diabetes(read):
    cohort = read("diabetic_data.csv", "readmitted", "NO,>30,<30")
    features = {feature.name: feature for feature in cohort.features}
    assert not {"encounter_id", "patient_nbr"} & features.keys()
    assert "None" in features["A1Cresult"].levels
    assert ("?" in features["race"].levels, features["race"].missing_share > 0) == (False, True)
    assert cohort.patients.max() + 1 == 4260


def test_cleveland(read):
    call = "processed.cleveland.data", "num", "0,1,2,3,4"
    with pytest.raises(InputError, match=r"no header.*14 columns with --names"):
        read(*call)
    cohort = read(*call, {"names": "age,sex,cp,bp,chol,fbs,ecg,rate,angina,st,slope,ca,thal,num"})
    assert (cohort.values.shape, np.isnan(cohort.values).sum()) == ((303, 13), 6)


def test_mexico(read):
    call = "200516COVID19MEXICO.csv", "TIPO_PACIENTE", "1,2"
    with pytest.raises(InputError, match="line 119: this is not UTF-8"):
        read(*call)
    cohort = read(*call, {"encoding": "latin-1"})
    assert (len(cohort.values), cohort.leaking) == (5728, ["INTUBADO", "UCI"])
    assert not [name for name in names(cohort) if name.startswith(("FECHA", "ID_"))]


def test_wuhan(read):
    with pytest.raises(InputError, match="hemoglobin seems to mix two units"):
        read("time_series_375_prerpocess_en.xlsx", "outcome", "0,1", id="PATIENT_ID")
    cohort = read("time_series_375_prerpocess_en.xlsx", "outcome", "0,1", id="PATIENT_ID", ignore=["hemoglobin"])
    assert (len(cohort.patients), cohort.patients.max() + 1) == (6120, 375)
    assert len({*zip(cohort.patients, cohort.outcomes, column(cohort, "age"), strict=True)}) == 375


def test_no_feature_of_a_clean_cohort_is_suspected(public_data):
    folder = public_data / "data" / "cohorts"
    for name, about in json.loads((folder / "cohorts.json").read_text(encoding="utf-8")).items():
        cohort = read_cohort(folder / f"{name}.csv", Config(outcome="outcome", order=about["order"], ignore=["fold"]))
        copies = {"Embarked_missing", "CabinLetter_missing"}
        too_rare = {"hypopituitary", "EmbarkedImputed", "CabinLetter_G", "CabinLetter_T"}
        assert {*pl.read_csv(folder / f"{name}.csv", n_rows=1).columns} - {*names(cohort), *copies, *too_rare} == {
            "outcome",
            "fold",
        }
        assert not cohort.leaking
