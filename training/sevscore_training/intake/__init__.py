"""From a user's table to a `Cohort`."""

from pathlib import Path

from sevscore.tables.options import AS_IT_COMES, Reading
from sevscore_training.cohort import Cohort
from sevscore_training.config import Config
from sevscore_training.intake.frozen import read_cohort_for
from sevscore_training.intake.survey import survey
from sevscore_training.intake.timed.survey import survey_timed

__all__ = ["read_cohort", "read_cohort_for", "survey", "survey_timed"]


def read_cohort(path: Path, config: Config, reading: Reading = AS_IT_COMES) -> Cohort:
    """The patients to train on. Raises one `InputError` that names everything which stands in the way."""
    return survey(path, config, reading).cohort()
