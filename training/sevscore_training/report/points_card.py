"""The printable card of a points model, made from its sidecar alone."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from sevscore import Scorer
from sevscore.artifact.approval import stops_of
from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Feature, Points
from sevscore.scoring.points import bands
from sevscore.scoring.rules import _near_range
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
        covered=covered,
        most_missing=scorer.rules.most_missing,
        stops=stops_of(sidecar),
        demo_notice=DEMO_NOTICE,
    )


def covered(feature: Feature) -> str:
    """The numbers that the service scores whatever the other values are, with the ends rounded inward."""
    low, high = _near_range(feature)
    if feature.normal and feature.normal[0] <= high and low <= feature.normal[1]:
        low, high = min(low, feature.normal[0]), max(high, feature.normal[1])
    if feature.limits:
        low, high = max(low, feature.limits[0]), min(high, feature.limits[1])
    scale = 1 if feature.whole or low == high else 10 ** max(0, 2 - math.floor(math.log10(high - low)))
    # Rounding first keeps 36.1, whose product with 100 is not quite whole, from becoming 36.11.
    low, high = math.ceil(round(low * scale, 9)) / scale, math.floor(round(high * scale, 9)) / scale
    return f"{low:.15g} to {high:.15g}"
