import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from handmade import CATEGORIES, PATIENT
from sevscore.scoring.assessment import Scale, score_quantiles


def test_a_worked_example(scorer):
    answer = scorer.score(PATIENT)
    assert (answer["score"], answer["category"]) == (0.75, "hospital")
    assert answer["distance_to_threshold"] == answer["distance_to_worse"] == 0.25
    assert answer["nearest_threshold"] == {"value": 1, "neighbour": "died", "direction": "worse"}
    assert answer["probabilities"] == pytest.approx(dict(zip(CATEGORIES, softmax([0, 0.75, 0.5]), strict=True)))
    assert answer["model"] == {"name": "ward", "version": scorer.version}


def test_a_score_on_a_threshold_belongs_to_the_worse_category(scorer):
    answer = scorer.score(PATIENT | {"age": 76})
    assert (answer["score"], answer["category"], answer["distance_to_threshold"]) == (1, "died", 0)
    assert answer["nearest_threshold"] == {"value": 1, "neighbour": "hospital", "direction": "better"}
    assert answer["distance_to_worse"] is None


@given(st.data())
def test_the_scale_agrees_with_its_definition(scorer, data):
    eighths = st.integers(-24, 24).map(lambda n: n / 8)
    thresholds = sorted(data.draw(st.sets(eighths, min_size=1, max_size=6)))
    training = np.array([-4, *thresholds, *data.draw(st.lists(eighths, max_size=300))])
    score = data.draw(eighths)
    categories = [str(k) for k in range(len(thresholds) + 1)]
    quantiles = score_quantiles(training, np.array(thresholds))
    update = {"thresholds": thresholds, "categories": categories, "score_quantiles": quantiles, "threshold_sd": []}
    scale = Scale(scorer.sidecar.model_copy(update=update))
    (answer,) = scale.answers(scale.assess(np.array([score]), np.zeros((1, len(categories))), np.ones(1)))

    category = sum(threshold <= score for threshold in thresholds)
    peers = training[np.digitize(training, thresholds) == category]
    nearest = answer["nearest_threshold"]
    assert answer["category"] == str(category)
    assert answer["distance_to_threshold"] == min(abs(score - t) for t in thresholds) == abs(score - nearest["value"])
    assert answer["distance_to_worse"] == min((t - score for t in thresholds if t > score), default=None)
    assert (nearest["direction"] == "worse") == (nearest["value"] > score)
    assert int(nearest["neighbour"]) == category + (1 if nearest["direction"] == "worse" else -1)
    assert answer["percentile_in_category"] == pytest.approx(100 * np.mean(peers < score), abs=0.2501)
