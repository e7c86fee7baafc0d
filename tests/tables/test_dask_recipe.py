"""The recipe in docs/dask.md, on a cluster of two worker processes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from dask.distributed import Client

from handmade import PATIENT

PAGE = Path(__file__).parents[2] / "docs" / "dask.md"


def test_two_workers_give_the_result_of_one_process(scorer, model_folder, tmp_path):
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)[1], recipe := {})
    patients = pd.DataFrame([PATIENT] * 800).assign(id=range(800), age=np.random.default_rng(0).uniform(20, 90, 800))
    patients.loc[300, "age"], patients.loc[700, "lactate"] = 500, None  # The first partition has no error at all.
    patients = patients.drop(columns="pain")
    (tmp_path / "in").mkdir()
    for number in range(8):
        patients[number * 100 : (number + 1) * 100].to_parquet(tmp_path / "in" / f"{number}.parquet", index=False)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, local_directory=tmp_path, **options) as client:
        recipe["score_data_set"](model_folder, tmp_path / "in", tmp_path / "out", absent=["pain"])
        assert [*client.run(lambda dask_worker: dask_worker.state.executed_count > 0).values()] == [True, True]

    found = pd.read_parquet(tmp_path / "out").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(found, scorer.score_table(patients, ["pain"]), rtol=1e-12)
    assert (found["error"].count(), found["warnings"].str.contains("lactate").sum()) == (1, 1)
