import numpy as np
import pytest

import deap_gepx as gx


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def fit():
    def fit(X, y, sample_weight=None, sigma=None, **options):
        model = gx.SymbolicRegressor(**{"max_evals": 400_000, "random_state": 0, **options})
        return model.fit(np.reshape(X, (len(y), -1)), y, sample_weight, sigma=sigma)

    return fit
