"""Noise models: the losses that a search can take as its likelihood. Some are bound to the rows."""

import math

import numpy as np
import scipy.special

from deap_gepx.additive import settings
from deap_gepx.evaluation.losses import FunctionLoss, Loss

NOISES = ("auto", "constant", "relative")
# Huber's threshold, which loses 5% of precision on normal noise, and the variance of such noise
# once it is clipped there.
_HUBER, _CLIPPED_VARIANCE = 1.345, 0.7102


class Huber(Loss):
    """Squared near the fit and absolute beyond, with the scale fitted too (Huber's proposal 2)."""

    @staticmethod
    def _scale(sizes: np.ndarray) -> float:
        scale = max(1.4826 * float(np.median(sizes)), 1e-150)
        for _ in range(settings.HUBER_PASSES):
            clipped = np.minimum(sizes, _HUBER * scale)
            scale = max(math.sqrt(np.mean(clipped * clipped) / _CLIPPED_VARIANCE), 1e-150)
        return scale

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        scale = self._scale(sizes := np.abs(outputs - targets))
        clipped = np.minimum(sizes, _HUBER * scale)
        return clipped * (sizes - clipped / 2) / scale + _CLIPPED_VARIANCE / 2 * scale

    def linearised(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.abs(outputs - targets)
        own = weights / np.maximum(sizes, _HUBER * self._scale(sizes))
        return targets, own / own.sum()


class Quantile(Loss):
    """The pinball loss, which is least for a quantile of the target."""

    def __init__(self, quantile: float) -> None:
        self._quantile = quantile

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        misses = targets - outputs
        return np.maximum(self._quantile * misses, (self._quantile - 1) * misses)


class _Growing(Loss):
    """Noise that grows as a power of the output, down to the least target that is not 0."""

    def __init__(self, targets: np.ndarray) -> None:
        self._least = (
            np.abs(targets).min(where=targets != 0, initial=np.inf) if targets.any() else 1
        )

    def spread(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(outputs), self._least / 2) ** self.power


class Poisson(_Growing):
    """The deviance of counts. They may scatter more than chance has it, though not less."""

    order, power, noise = 2.0, 0.5, "poisson"

    def __init__(self, targets: np.ndarray) -> None:
        super().__init__(targets)
        self.known = float(np.all(targets == np.round(targets)))
        self.rounding = settings.ROUNDING * float(targets.mean())

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * scipy.special.kl_div(targets, outputs)


class Relative(_Growing):
    """Another loss, of the ratio of target to output.

    The squared error becomes the gamma deviance, which still fits the mean. An output of the wrong
    sign has no finite loss.
    """

    power, noise = 1.0, "relative"

    def __init__(self, base: Loss, targets: np.ndarray) -> None:
        super().__init__(targets)
        self.base, self.order = base, base.order

    def _ratios(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return target / output - 1, which near 0 keeps all its digits."""
        return np.where(targets == 0, np.abs(outputs) / self._least, (targets - outputs) / outputs)

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        logs = np.log1p(ratios := self._ratios(outputs, targets))
        if self.base.is_quadratic:
            return np.where(np.abs(ratios) < 1e-6, ratios * ratios, 2 * (ratios - logs))
        return self.base(np.zeros(len(logs)), logs)

    def linearised(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        is_valid = outputs * np.sign(targets) > 0
        near = np.where(is_valid, outputs, targets)
        if not self.base.is_quadratic:
            logs = np.where(is_valid, np.log(targets / near), 0)
            weights = self.base.linearised(np.zeros(len(logs)), logs, weights)[1]
            targets = near * (1 + logs)
        own = weights * np.square(self._least / self.spread(near))
        return targets, own / own.sum()


class ErrorBars(Loss):
    """Another loss, in units of each row's error bar. If they `are_known`, noise is no less."""

    def __init__(self, base: Loss, sigma: np.ndarray, are_known: bool = True) -> None:
        self.base, self._sigma = base, sigma
        self.order, self.is_quadratic = base.order, base.is_quadratic
        self.noise = "sigma" if are_known else "relative"
        normal = scipy.special.ndtri(np.linspace(0, 1, 2001)[1::2])
        self.known = are_known * float(base(0 * normal, normal).mean())

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.base(outputs / self._sigma, targets / self._sigma)

    def spread(self, outputs: np.ndarray) -> np.ndarray:
        return self._sigma

    def linearised(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = self.base.linearised(outputs / self._sigma, targets / self._sigma, weights)[1]
        own = weights * np.square(self._sigma.min() / self._sigma)
        return targets, own / own.sum()


class Clipped(Loss):
    """A robust loss as climbs see it: outliers hide no gain, and rows that fit exactly pin none."""

    def __init__(self, base: Loss) -> None:
        self.base, self.order = base, base.order

    def _limit(self, losses: np.ndarray) -> float:
        return float(np.median(losses)) * settings.CLIPPED_AT**self.order

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.minimum(losses := self.base(outputs, targets), self._limit(losses))

    def linearised(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        losses, spread = self.base(outputs, targets), self.base.spread(outputs)
        misses = (outputs - targets) / spread
        sizes = np.maximum(np.abs(misses), np.median(np.abs(misses)))
        targets, own = self.base.linearised(
            targets + np.copysign(sizes, misses) * spread, targets, weights
        )
        own = own * np.where(losses > self._limit(losses), settings.CLIPPED_WEIGHT, 1)
        return targets, own / own.sum()


class Excess(_Growing):
    """A user's loss, less its value at agreement.

    Trying it at many distances from the targets tells what noise it stands for, so that neither
    its scale nor its offset changes a fit.
    """

    order, noise = 2.0, "loss"

    def __init__(self, loss: FunctionLoss, targets: np.ndarray) -> None:
        super().__init__(targets)
        self._loss, size = loss, float(np.abs(targets).max()) or 1.0
        at_target = loss(targets, targets)
        # A likelihood may have only a limit there, as Poisson's has at a count of 0.
        beside = np.fmin(*(loss(targets + side * 1e-18 * size, targets) for side in (1, -1)))
        self._agreement = np.where(np.isfinite(at_target), at_target, beside)
        self._require(np.isfinite(self._agreement), targets, "has no finite value")
        self.rounding = settings.ROUNDING * float(np.abs(self._agreement).mean())

        step = 1e-3 * self._least
        near, far = (self._at(k * step, targets) for k in (1, 2))
        usable = (targets != 0) & (near > 1e3 * self.rounding) & (far > near) & (far < np.inf)
        if usable.any() and np.ptp(sizes := np.log(np.abs(targets[usable]))) > 1e-3:
            order = np.median(np.log2(far[usable] / near[usable]))
            self.power = round(-np.polyfit(sizes, np.log(near[usable]), 1)[0] / order, 1)

        spread, errors = self.spread(targets), []
        distances = size / spread.max() * np.logspace(-12, 1, 40)
        for distance in distances:
            losses = self._at(distance * spread, targets)
            slack = 1e-9 * np.abs(self._agreement) + 1e-12 * np.abs(losses[losses < np.inf]).sum()
            is_least = ~(losses < -slack - 1e-14 * size * (distance * spread < 1e-5 * size))
            self._require(is_least, targets, "is not least")
            errors.append(np.mean(np.where(losses < np.inf, losses, 0)))
        highest = np.maximum.accumulate(errors)
        grows = np.diff(highest, prepend=0) > 1e-6 * highest
        grows &= highest > self.rounding
        self._require(np.full(len(targets), grows.any()), targets, "does not grow away from")
        self._curve = np.log(highest[grows]), np.log(distances[grows])

    def _require(self, holds: np.ndarray, targets: np.ndarray, fault: str) -> None:
        if not holds.all():
            raise ValueError(
                f"the loss {self._loss.name} {fault} where output and target agree, at "
                f"y={targets[~holds][0]:g}; it must be finite on every row, and least there"
            )

    def _at(self, distances: np.ndarray | float, targets: np.ndarray) -> np.ndarray:
        """Return the lesser of the losses on the two sides of each target."""
        return np.fmin(self(targets + distances, targets), self(targets - distances, targets))

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._loss(outputs, targets) - self._agreement

    def deviance(self, error: float) -> float:
        """Take the noise to be the distance at which the loss is `error`."""
        errors, distances = self._curve
        inside = min(max(math.log(error), errors[0]), errors[-1])
        return 2 * float(np.interp(inside, errors, distances)) + math.log(error) - inside


def noise_models(
    loss: Loss, noise: str, targets: np.ndarray, sigma: np.ndarray | None
) -> list[Loss]:
    """Return the models between which the data is to decide."""
    if isinstance(loss, FunctionLoss):
        return [Excess(loss, targets)]
    if not loss.is_regression or isinstance(loss, Poisson):
        return [loss]
    if sigma is not None:
        return [ErrorBars(loss, sigma)]
    if noise == "relative":
        # A search needs a constant to start from, and none has both signs.
        has_one_sign = np.ptp(np.sign(targets)) == 0
        return [
            Relative(loss, targets) if has_one_sign else ErrorBars(loss, np.abs(targets), False)
        ]
    may_be_relative = noise == "auto" and np.mean(targets != 0) >= settings.SUITED_SHARE
    return [loss, Relative(loss, targets)] if may_be_relative and np.ptp(targets) else [loss]
