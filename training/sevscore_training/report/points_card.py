"""The printable card of a points model, made from its sidecar alone."""

import math

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from sevscore import Scorer
from sevscore.artifact.approval import stops_of
from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Points
from sevscore.scoring.points import bands
from sevscore.scoring.rules import Code
from sevscore_training.model.head import Head
from sevscore_training.report import formats


def render(scorer: Scorer, points: Points, head: Head) -> str:
    sidecar = scorer.sidecar
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters.update(formats.FILTERS)
    return templates.get_template("points_card.html").render(
        model=scorer.id,
        sidecar=sidecar,
        points=points,
        features={feature.name: feature for feature in sidecar.features},
        bands=bands(points, sidecar.thresholds),
        chances=head.probabilities,
        covered={f.name: _covered(scorer, column) for column, f in enumerate(sidecar.features) if f.kind == "number"},
        most_missing=scorer.rules.most_missing,
        stops=stops_of(sidecar),
        demo_notice=DEMO_NOTICE,
    )


def _covered(scorer: Scorer, column: int) -> str:
    """The round numbers between which the service scores this feature, found by asking its own rules."""
    feature = scorer.sidecar.features[column]
    least, most = feature.training_range or (0, 1)
    width = most - least or 1
    step = 10.0 ** (math.floor(math.log10(width)) - 2)
    if feature.whole:
        step = max(step, 1)
    # The card offers no negative number where training saw none.
    start = least - width if least < 0 else max(least - width, 0)
    multiples = np.arange(math.ceil(start / step), (most + width) / step) * step
    values = np.union1d([float(f"{value:.12g}") for value in multiples], [least, most])
    patients = np.tile(scorer.typical, (len(values), 1))
    patients[:, column] = values
    verdict = scorer.rules.judge(patients)
    refused = np.isin(verdict.codes[:, column] if verdict else Code.FINE, [Code.OUTSIDE_LIMITS, Code.BEYOND_TRAINING])
    below = values.max(where=refused & (values < least), initial=-np.inf)
    above = values.min(where=refused & (values > most), initial=np.inf)
    low, high = values[(below < values) & (values < above)][[0, -1]]
    return f"{low:.15g} to {high:.15g}"
