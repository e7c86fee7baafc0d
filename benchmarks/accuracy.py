"""The default `sevscore train` against five peers on public cohorts: skill, and CPU seconds on one core.

    pip install interpret-core ogboost lightgbm statsmodels pandas scikit-learn
    SEVSCORE_PUBLIC_DATA=... python benchmarks/accuracy.py [--only COHORT,...] [--peers NAME,...]

`sevscore` must be on PATH. Its time is the whole command's, with start-up, validation and report; a peer's is one
bare fit. Each cohort's `fold` column gives the test patients: fold 0, and for a small cohort folds 0 to 3 in turn.
EBM takes most of the time.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

SMALL = 3000


def encoded(train, test):
    """Imputed, scaled and one-hot matrices, for the peers that need them."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    levels = OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False)
    is_number = make_column_selector(dtype_include="number")
    encoder = make_column_transformer((numbers, is_number), remainder=levels).fit(train)
    return encoder.transform(train), encoder.transform(test)


def timed(fit):
    start = time.process_time()
    return fit(), time.process_time() - start


def statsmodels(train, outcomes, test):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    x, new = encoded(train, test)
    model = OrderedModel(outcomes, x, distr="logit", hasconst=False)
    fitted, seconds = timed(lambda: model.fit(method="bfgs", maxiter=500, disp=False, skip_hessian=True))
    return fitted.predict(new), seconds


def ogboost(train, outcomes, test):
    from ogboost import GradientBoostingOrdinal

    x, new = encoded(train, test)
    model = GradientBoostingOrdinal(n_estimators=1000, n_iter_no_change=20, random_state=0)
    _, seconds = timed(lambda: model.fit(x, outcomes))
    return model.predict_proba(new), seconds


def multinomial(train, outcomes, test):
    x, new = encoded(train, test)
    model, seconds = timed(lambda: LogisticRegression(max_iter=1000).fit(x, outcomes))
    return model.predict_proba(new), seconds


def lightgbm(train, outcomes, test):
    from lightgbm import LGBMClassifier, early_stopping

    x, new = encoded(train, test)
    x, stop_x, y, stop_y = train_test_split(x, outcomes, test_size=0.2, stratify=outcomes, random_state=0)
    model = LGBMClassifier(n_estimators=2000, learning_rate=0.05, n_jobs=1, random_state=0, verbose=-1)
    _, seconds = timed(
        lambda: model.fit(x, y, eval_set=[(stop_x, stop_y)], callbacks=[early_stopping(50, False, False)])
    )
    return model.predict_proba(new), seconds


def ebm(train, outcomes, test):
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(outer_bags=4, n_jobs=1, random_state=0)
    _, seconds = timed(lambda: model.fit(train, outcomes))
    return model.predict_proba(test), seconds


def sevscore(train, outcomes, test):
    def children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    order = [str(category) for category in np.unique(outcomes)]
    with TemporaryDirectory() as folder:

        def command(words, statuses=(0,)):
            done = subprocess.run(["sevscore", *words.split()], cwd=folder, capture_output=True, text=True)
            if done.returncode not in statuses:
                sys.exit(done.stderr)

        train.assign(outcome=outcomes).to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        start = children()
        command(f"train train.csv --outcome outcome --order {','.join(order)} --out model")
        seconds = children() - start
        command("score model test.csv --out scored.csv", statuses=(0, 3))
        probabilities = pd.read_csv(Path(folder, "scored.csv"))[[f"p_{label}" for label in order]].to_numpy()
    # A refused patient counts as the category shares.
    return np.where(np.isnan(probabilities), np.bincount(outcomes) / len(outcomes), probabilities), seconds


PEERS = {peer.__name__: peer for peer in (statsmodels, ogboost, multinomial, lightgbm, ebm)}


def read(folder, name, order):
    """Features, outcomes and folds."""
    table = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""])
    outcomes, folds = table.pop("outcome").map(order.index).to_numpy(), table.pop("fold").to_numpy()
    return table, outcomes, folds


def measure(method, table, outcomes, folds):
    """The percent of the ranked probability score removed, and the mean seconds a fit."""
    tested = [folds == fold for fold in range(4 if len(table) < SMALL else 1)]
    results = [method(table[~test], outcomes[~test], table[test]) for test in tested]
    predicted = np.vstack([probabilities for probabilities, _ in results]).cumsum(axis=1)
    seen = np.concatenate([outcomes[test] for test in tested])[:, None] <= np.arange(predicted.shape[1])
    skill = 100 * (1 - ((predicted - seen) ** 2).sum() / ((seen.mean(axis=0) - seen) ** 2).sum())
    return skill, np.mean([seconds for _, seconds in results])


def public_cohorts():
    folder = Path(os.environ["SEVSCORE_PUBLIC_DATA"], "data", "cohorts")
    return folder, json.loads((folder / "cohorts.json").read_text(encoding="utf-8"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", help="cohorts, separated by commas")
    parser.add_argument("--peers", default=",".join(PEERS), help="peers, separated by commas")
    options = parser.parse_args()
    folder, cohorts = public_cohorts()
    methods = [sevscore, *(PEERS[name] for name in options.peers.split(",") if name)]

    def show(*cells):
        print("|", " | ".join(cells), "|", flush=True)

    def shown(figures):
        return (f"{skill:.2f} ({seconds:.1f} s)" for skill, seconds in figures)

    show("Skill (CPU time)", *(method.__name__ for method in methods))
    show("---", *["---:"] * len(methods))
    rows = []
    for name in options.only.split(",") if options.only else cohorts:
        cohort = read(folder, name, cohorts[name]["order"])
        rows.append([measure(method, *cohort) for method in methods])
        show(f"`{name}`", *shown(rows[-1]))
    show("**Mean (total)**", *shown(np.mean(rows, axis=0) * [1, len(rows)]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
