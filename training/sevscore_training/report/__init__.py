"""`report.html`: one file that works offline and prints well, made from a model and its evidence alone."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from sevscore import Scorer
from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.scoring.rules import accepts
from sevscore_training.evidence.behaviour import strongest_first
from sevscore_training.evidence.concerns import has_drifted, or_worse
from sevscore_training.evidence.performance import Data
from sevscore_training.report import formats, study_figures
from sevscore_training.report.confusion import with_totals
from sevscore_training.report.figures import draw
from sevscore_training.report.in_service import in_service


def render(scorer: Scorer, evaluation: Data | None = None) -> str:
    """The report on the sidecar's own metrics, or on an evaluation on new patients."""
    sidecar = scorer.sidecar
    evidence = evaluation or sidecar.metrics
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(formats.FILTERS)
    return templates.get_template("report.html").render(
        model=scorer.id,
        sidecar=sidecar,
        features={feature.name: feature for feature in sidecar.features},
        evidence=evidence,
        external=evaluation is not None,
        in_service=in_service(evidence),
        figures=draw(evidence, sidecar),
        study=study_figures.draw(evidence),
        demo_notice=DEMO_NOTICE,
        effects=strongest_first(evidence["effects"]),
        confusion=with_totals(evidence["confusion"]),
        accepts=accepts,
        has_drifted=has_drifted,
        or_worse=lambda category: or_worse(category, sidecar.categories),
    )
