"""`SeverityClassifier`: the steps of `sevscore train`, as a scikit-learn estimator."""

import dataclasses
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from sevscore.arrays import Floats
from sevscore.artifact.approval import stops_of
from sevscore.errors import InputError
from sevscore.scorer import Scorer
from sevscore.tables.frames import is_pandas
from sevscore.tables.read.labels import as_text, key, label_keys
from sevscore.tables.read.table import listing
from sevscore.tables.write.formats import write_table
from sevscore_training import pipeline, predictions, release
from sevscore_training.config import Config, Encoder
from sevscore_training.intake.frames import as_column, as_frame, is_frame, survey_frame

ARGUMENTS = {f"--{name}": f"`{name}`" for name in [*Config.model_fields, "out"]}
ARGUMENTS |= {"--features": "`only`", "--replace": "`replace=True`"}
"""What each option of the command is called here."""


class RefusalWarning(UserWarning):
    """Some patients could not be scored, and were given the answer for the sickest."""


class ModelWarning(UserWarning):
    """The model's validation says Stop, or a feature seems to give the outcome away."""


class InvalidArgument(InputError, ValueError):
    """An `InputError` of the type that scikit-learn expects."""


@contextmanager
def _errors_for_python() -> Iterator[None]:
    """Raise each `InputError` as a `ValueError` too, naming arguments where it named the command's options."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"--[a-z-]+", lambda option: ARGUMENTS.get(option[0], option[0]), str(error))
        raise InvalidArgument(message) from None


class SeverityClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learn one severity score, and its thresholds, from ordered outcome categories.

    Parameters
    ----------
    order
        The outcome's labels, from least to most severe, or "sorted" if that is how they sort.
    encoder, thresholds, seed
        As the options of `sevscore train`. None leaves each to the config, or else to the command's default.
    config
        The path of a TOML config, or its settings as a dict. The other parameters override it.
    on_refusal
        What the `predict` methods do with a patient whom the model refuses. "worst" warns, and answers as for the
        sickest patients in training. "raise" raises a `ValueError`.

    Attributes
    ----------
    classes_
        The labels, sorted as scikit-learn's metrics expect them. These are the columns of `predict_proba`.
    order_
        The labels, from least to most severe.
    scorer_
        The fitted model as a `Scorer`. Its `sidecar.metrics` holds the validation's figures.
    notices_
        What the author should know of the columns, such as which were left out.
    predictions_
        The out-of-fold predictions, as a polars frame. They are patient data, so a pickle has None in their place.
    """

    def __init__(
        self,
        order: Sequence[Any] | Literal["sorted"] | None = None,
        *,
        encoder: Encoder | None = None,
        thresholds: str | Sequence[float] | None = None,
        seed: int | None = None,
        config: str | PathLike[str] | Mapping[str, Any] | None = None,
        on_refusal: Literal["worst", "raise"] = "worst",
    ) -> None:
        self.order = order
        self.encoder = encoder
        self.thresholds = thresholds
        self.seed = seed
        self.config = config
        self.on_refusal = on_refusal

    @_errors_for_python()
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit and validate a model.

        `X` is a pandas or polars frame, or an array, of shape (rows, columns). `y` has each row's outcome. `groups`
        names each row's patient, whose rows then stay together in validation. All three are matched by position.
        """
        if self.on_refusal not in ("worst", "raise"):
            raise InputError('on_refusal is "worst" or "raise".')
        frame = as_frame(self._checked(X, reset=True))
        labels = column_or_1d(y, warn=True)
        check_consistent_length(frame, labels, groups)
        outcomes = as_column(y if isinstance(y, pl.Series) or is_pandas(y, "Series") else labels)
        settings = self._settings(labels, outcomes)
        found = survey_frame(frame, outcomes, None if groups is None else as_column(groups), settings)
        cohort = found.cohort()
        model = pipeline.fit_model(
            cohort, encoder=settings.encoder, thresholds=settings.thresholds, seed=settings.seed, card=settings.card
        )
        assert model.held_out is not None
        self.predictions_: pl.DataFrame | None = predictions.predictions_table(
            predictions.row_keys(found), cohort, model.held_out
        )
        self._model = dataclasses.replace(model, held_out=None)
        self.scorer_ = Scorer("unsaved", model.sidecar, model.onnx)
        self.order_ = _as_in_y(cohort.categories, labels, outcomes)
        self.classes_ = np.sort(self.order_)
        self.notices_ = cohort.notices
        for stop in stops_of(model.sidecar):
            warnings.warn(f"This model's validation says Stop: {stop}", ModelWarning, stacklevel=3)
        if cohort.leaking:
            advice = "Leave out whatever is not known when a patient is scored."
            warnings.warn(f"Likely leakage: {listing(cohort.leaking)}. {advice}", ModelWarning, stacklevel=3)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """(rows,): the category that the thresholds give, as the service would. It need not be the likeliest."""
        categories = self._answers(X)["category"].cast(pl.Enum(self.scorer_.sidecar.categories))
        labels: NDArray[Any] = self.order_[categories.to_physical().to_numpy()]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """(rows, categories): each category's probability, in the order of `classes_`."""
        chances = self._answers(X).drop("score", "category").to_numpy()[:, self.order_.argsort()]
        # Served probabilities are rounded, and scikit-learn's metrics want each row to sum to 1.
        normalised: Floats = chances / chances.sum(axis=1, keepdims=True)
        return normalised

    def predict_score(self, X: Any) -> Floats:
        """(rows,): the severity score. The method `score` is scikit-learn's, and gives the accuracy."""
        return self._answers(X)["score"].to_numpy(writable=True)

    @_errors_for_python()
    def score_table(self, X: Any) -> Any:
        """The scored table, with uncertainty and warnings. A refused patient has an `error` and no score.

        It is a pandas frame if `X` is one, and otherwise a polars frame.
        """
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return self.scorer_.score_table(X if is_frame(X) else as_frame(X))

    @_errors_for_python()
    def save(self, out: str | PathLike[str], *, replace: bool = False) -> None:
        """Write the model folder with its report, as `sevscore train --out` does."""
        check_is_fitted(self)
        release.save(self._model, Path(out), replace=replace)

    @_errors_for_python()
    def save_predictions(self, file: str | PathLike[str], *, replace: bool = False) -> None:
        """Write the out-of-fold predictions to a private file, as `sevscore train --predictions` does."""
        check_is_fitted(self)
        if self.predictions_ is None:
            raise InputError("A pickle or copy of the estimator holds no patient's prediction. Fit it again.")
        predictions.check_file(Path(file), replace)
        write_table([self.predictions_], Path(file), private=True)

    def _settings(self, labels: NDArray[Any], outcomes: pl.Series) -> Config:
        order = self.order
        if isinstance(order, str):
            if order != "sorted":
                raise InputError('order is a list of labels from least to most severe, or "sorted".')
            known = labels[outcomes.is_not_null().to_numpy()]
            assert_all_finite(known, input_name="y")
            check_classification_targets(known)
            order = np.unique(known).tolist()
            if len(order) < 2:
                raise InputError("y has no more than one class. Give patients with at least two different outcomes.")
        given = {
            "order": None if order is None else np.asarray(order).tolist(),
            "encoder": self.encoder,
            "thresholds": np.asarray(self.thresholds).tolist(),
            "seed": self.seed,
        }
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(self.config, str | PathLike):
            return Config.load(Path(self.config), **given)
        return Config.load(None, **{**(self.config or {}), **given})

    def _checked(self, X: Any, reset: bool) -> Any:
        """A frame as it is, since its columns are bound by name. Anything else becomes a checked array."""
        if is_frame(X):
            return validate_data(self, X, skip_check_array=True) if reset else X
        if not reset and hasattr(self, "feature_names_in_"):
            raise InputError("The model was fitted on a frame, and binds features by name. Give a frame.")
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")

    def _answers(self, X: Any) -> pl.DataFrame:
        """Each row's score, category and probabilities, with those of the sickest for a patient who is refused."""
        table = self.score_table(X)
        sickest = self._sickest()
        answers = as_frame(table[[*sickest, "error"]])
        refused = answers["error"].is_not_null().arg_true()
        if len(refused):
            first = f"The first is at index {refused[0]}: {answers['error'][refused[0]]}"
            message = f"{len(refused):,} of {len(answers):,} rows cannot be scored. {first}"
            if self.on_refusal == "raise":
                raise InvalidArgument(message)
            advice = "Each was given the answer for the sickest patients in training; score_table gives every reason."
            warnings.warn(f"{message} {advice}", RefusalWarning, stacklevel=3)
        return answers.select(pl.col(name).fill_null(pl.lit(value)) for name, value in sickest.items())

    def _sickest(self) -> dict[str, float | str]:
        """The worst category, with the highest stored quantile of its scores and the probabilities there.

        Certainty of the worst outcome would be as cautious, but one such row would swamp a fold's log loss.
        """
        sidecar = self.scorer_.sidecar
        score = sidecar.score_quantiles[-1][-1]
        (chances,) = release.stored_head(self.scorer_).probabilities(np.array([score])).tolist()
        named = {f"p_{category}": chance for category, chance in zip(sidecar.categories, chances, strict=True)}
        return {"score": score, "category": sidecar.categories[-1], **named}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scorer_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        # One score cannot separate classes that have no order, such as those of scikit-learn's checks.
        tags.classifier_tags.poor_score = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"predictions_": None} if "predictions_" in state else state


def _as_in_y(categories: list[str], labels: NDArray[Any], outcomes: pl.Series) -> NDArray[Any]:
    """Each category in the type and spelling that `y` first gives it, so that predictions compare equal to `y`."""
    meanings, text = label_keys(categories), as_text(outcomes)
    spelt: dict[float | None, Any] = {}
    for row in text.arg_unique():
        spelt.setdefault(meanings.get(key(text[row] or "")), labels[row])
    return np.array([spelt.get(index, category) for index, category in enumerate(categories)])
