"""Penalised maximum likelihood by Newton's method, with the penalties learned from the data.

The fit minimises  loss(θ) + θ'Pθ / 2,  where the loss is the negative log likelihood. Each step solves the quadratic
approximation, under any constraints on signs, and is halved until the objective falls enough.

P is the precision of a Gaussian prior, whose covariance is a sum of components. In the early steps, each component's
variance moves toward the maximum of the marginal likelihood, so that no search over penalties is needed:

    variance = squared size of the component's part of θ / its effective degrees of freedom.

This is the update of MacKay, "Bayesian interpolation" (1992), as scikit-learn's `BayesianRidge` applies it to one
variance. Here each variance is also shrunk toward those of its family.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky
from scipy.linalg.lapack import dpotri
from scipy.optimize import nnls

from sevscore.arrays import Floats, Integers
from sevscore.errors import InputError

TUNING_STEPS = range(1, 10)
"""The variances are updated after these steps, and then held so that the fit can converge."""
MOST_STEPS = 300
TOLERANCE = 1e-4
"""The fit has converged when one more step promises to lower the objective by less than this."""
LARGEST_VARIANCE = 25.0
"""This cap on a variance keeps the fit finite where a feature separates the categories."""
FAMILY_WEIGHT = 4.0
GUESS_WEIGHT = 0.5
"""How many parameters' worth of evidence pull a variance toward its family's, and the family's toward its guess."""


class Evaluation(NamedTuple):
    loss: float
    """The negative log likelihood."""
    gradient: Floats
    information: Floats
    """The Fisher information is the expected Hessian, as (parameters, parameters)."""
    remainder: Floats
    """The Hessian less the information."""


Likelihood = Callable[[Floats], Evaluation]


@dataclass(frozen=True)
class Component:
    """One term of a prior's covariance: a fixed shape times a variance that is learned."""

    family: str
    """Components of the same family have their variances shrunk toward each other."""
    shape: Floats
    """The covariance at variance 1."""
    guess: float
    """The variance starts from this value."""


@dataclass(frozen=True)
class Block:
    """Neighbouring parameters with a prior in common."""

    span: slice
    components: Sequence[Component]


@dataclass(frozen=True)
class Estimate:
    parameters: Floats
    covariance: Floats
    penalty: Floats
    """The prior's precision."""

    @property
    def effective_parameters(self) -> float:
        """Count the effective degrees of freedom: a parameter counts for less, the more its prior decides it."""
        return float(len(self.parameters) - np.sum(self.covariance * self.penalty))


def maximise(
    likelihood: Likelihood, start: Floats, blocks: Sequence[Block], fixed_penalty: Floats, signs: Integers
) -> Estimate:
    """Fit to convergence. A parameter whose sign is 1 or -1 never takes the other sign."""
    variances = [np.array([component.guess for component in block.components]) for block in blocks]
    penalty = fixed_penalty + _precision(blocks, variances, len(start))
    parameters, here = start, likelihood(start)
    for step in range(MOST_STEPS):
        slope = here.gradient + penalty @ parameters
        covariance = _inverse_hessian(here, penalty, exact=step > TUNING_STEPS.stop)
        move = _keep_signs(parameters - covariance @ slope, covariance, signs) - parameters
        gain, objective = -slope @ move, here.loss + parameters @ penalty @ parameters / 2
        if gain < TOLERANCE and step >= TUNING_STEPS.stop:
            return Estimate(parameters + move, covariance, penalty)
        length = 1.0
        while length * gain > TOLERANCE / 100:
            trial = parameters + length * move
            there = likelihood(trial)
            if there.loss + trial @ penalty @ trial / 2 <= objective - length * gain / 10:
                parameters, here = trial, there
                break
            length /= 2
        if step in TUNING_STEPS:
            variances = _tuned(blocks, variances, Estimate(parameters, covariance, penalty))
            penalty = fixed_penalty + _precision(blocks, variances, len(start))
    raise InputError("The fit did not converge. Leave out any feature that gives the outcome away, and train again.")


def _inverse_hessian(here: Evaluation, penalty: Floats, exact: bool) -> Floats:
    """The exact Hessian converges fastest near the optimum; the information is positive definite everywhere."""
    try:
        root = cholesky(here.information + penalty + exact * here.remainder, check_finite=False)
    except LinAlgError:
        root = cholesky(here.information + penalty)
    upper, _ = dpotri(root)
    inverse: Floats = upper + np.triu(upper, 1).T
    return inverse


def _precision(blocks: Sequence[Block], variances: list[Floats], size: int) -> Floats:
    precision = np.zeros((size, size))
    for block, weights in zip(blocks, variances, strict=True):
        covariance = sum(weight * component.shape for weight, component in zip(weights, block.components, strict=True))
        precision[block.span, block.span] = np.linalg.inv(covariance)
    return precision


def _tuned(blocks: Sequence[Block], variances: list[Floats], estimate: Estimate) -> list[Floats]:
    """Apply MacKay's update to each variance. `dof` is a component's effective degrees of freedom."""
    evidence = []
    totals: dict[str, Floats] = {}
    for block, weights in zip(blocks, variances, strict=True):
        precision = estimate.penalty[block.span, block.span]
        pull = precision @ estimate.parameters[block.span]
        learned = precision - precision @ estimate.covariance[block.span, block.span] @ precision
        for component, variance in zip(block.components, weights, strict=True):
            size, dof = variance**2 * pull @ component.shape @ pull, variance * np.sum(component.shape * learned)
            evidence.append((component.family, np.maximum([size, dof], 0)))
            totals.setdefault(component.family, GUESS_WEIGHT * np.array([component.guess, 1]))
            totals[component.family] += evidence[-1][1]
    shared = {family: size / dof for family, (size, dof) in totals.items()}
    tuned = (
        min((size + FAMILY_WEIGHT * shared[family]) / (dof + FAMILY_WEIGHT), LARGEST_VARIANCE)
        for family, (size, dof) in evidence
    )
    return [np.array([next(tuned) for _ in block.components]) for block in blocks]


def _keep_signs(target: Floats, covariance: Floats, signs: Integers) -> Floats:
    """The best point of the quadratic model that has the given signs, found through the small dual problem."""
    if (signs * target >= 0).all():
        return target
    bound = np.flatnonzero(signs)
    pushes = covariance[:, bound] * signs[bound]
    root = np.linalg.cholesky(signs[bound, None] * pushes[bound])
    forces, _ = nnls(root.T, np.linalg.solve(root, -signs[bound] * target[bound]), maxiter=30 * len(bound))
    target = target + pushes @ forces
    target[bound[forces > 0]] = 0
    return np.where(signs * target < 0, 0, target)


def smooth_shape(places: Floats, reach: float) -> Floats:
    """The covariance of values that change little while their places differ by less than `reach`."""
    return np.exp(-0.5 * (np.subtract.outer(places, places) / reach) ** 2)
