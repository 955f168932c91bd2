"""What a search has found. It holds no data, and two archives can be merged."""

import dataclasses

from deap_gepx.additive import settings
from deap_gepx.additive.climbing import Model
from deap_gepx.additive.formulas import Formula


@dataclasses.dataclass
class Archive:
    # For each size, the formula with the shortest description.
    formulas: dict[int, Formula] = dataclasses.field(default_factory=dict)
    # The user's own formulas, which nothing displaces.
    starts: list[Formula] = dataclasses.field(default_factory=list)
    # For each transform and each price, the best model and its deviance.
    models: dict[int, dict[int, tuple[float, Model]]] = dataclasses.field(default_factory=dict)
    # For each transform, the shortest description that came from it.
    lengths: dict[int, float] = dataclasses.field(default_factory=dict)
    n_climbs: int = 0

    @property
    def best(self) -> Formula:
        return min([*self.starts, *self.formulas.values()], key=lambda formula: formula.length)

    def add(self, formula: Formula) -> None:
        known = self.formulas.get(formula.size)
        if known is None or formula.length <= known.length:
            self.formulas[formula.size] = formula

    def add_model(self, transform: int, price: int, deviance: float, model: Model) -> bool:
        """Keep a model, and return True, unless one that is no dearer is as good."""
        models, limit = self.models.setdefault(transform, {}), deviance + settings.MODEL_GAIN
        if any(own <= price and known <= limit for own, (known, _) in models.items()):
            return False
        models[price] = deviance, Model(model.terms, model.weights, model.error)
        return True

    def merge(self, other: "Archive") -> None:
        for formula in other.formulas.values():
            self.add(formula)
        for transform, models in other.models.items():
            for price, (deviance, model) in models.items():
                self.add_model(transform, price, deviance, model)
        for index, length in other.lengths.items():
            self.lengths[index] = min(length, self.lengths.get(index, length))
        self.n_climbs = max(self.n_climbs, other.n_climbs)
