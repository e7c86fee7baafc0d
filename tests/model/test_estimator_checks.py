"""scikit-learn's own checks of an estimator. They bring their own labels, so the order is "sorted"."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sevscore_training import SeverityClassifier


@pytest.mark.filterwarnings("ignore::sevscore_training.ModelWarning", "ignore::sevscore_training.RefusalWarning")
@parametrize_with_checks([SeverityClassifier("sorted", encoder="linear")])
def test_scikit_learns_check(estimator, check):
    check(estimator)
