import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deap_gepx as gx


def classifier(**options):
    return gx.SymbolicClassifier(**{"max_evals": 300_000, "random_state": 0, **options})


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_probabilities_are_about_as_good_as_logistic_regressions(load):
    (X, y), folds = load(return_X_y=True), StratifiedKFold(3, shuffle=True, random_state=5)
    ours, theirs = (
        cross_val_predict(model, X, y, cv=folds, method="predict_proba")
        for model in (classifier(), make_pipeline(StandardScaler(), LogisticRegression()))
    )
    assert log_loss(y, ours) < 1.5 * log_loss(y, theirs)
    assert ours[np.arange(len(y)), y].min() > 1e-5


def test_probabilities_are_the_true_ones(rng):
    X = rng.uniform(-2, 2, (4000, 3))
    scores = np.exp([2 * X[:, 0] * X[:, 1], X[:, 0] - 1, np.zeros(4000)])
    chances = (scores / scores.sum(axis=0)).T
    y = (rng.random((4000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    assert np.abs(classifier(max_evals=900_000).fit(X, y).predict_proba(X) - chances).mean() < 0.03


@pytest.mark.parametrize("copies", [1, 25])
def test_exclusive_or(copies):
    X, y = (
        np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (copies, 1)),
        ["no", "yes", "yes", "no"] * copies,
    )
    model = classifier().fit(X, y)
    scores = model.score_front(X, y).score
    assert scores.max() == 1
    assert copies == 1 or scores[model.front_.chosen] == 1


@pytest.mark.parametrize("how", ["class_weight", "sample_weight"])
def test_a_rare_class_is_in_the_sample(rng, how):
    X = rng.uniform(0, 1, (120_000, 2))
    y = X[:, 1] < np.sort(X[:, 1])[8]
    model = classifier(class_weight="balanced" if how == "class_weight" else None)
    model.fit(X, y, np.where(y, 15_000, 1) if how == "sample_weight" else None)
    assert model.predict(X[y]).all()
    assert model.predict(X).mean() < 0.1


def test_class_weights_shift_the_odds(rng):
    X = rng.normal(size=(3000, 1))
    y = np.where(rng.random(3000) < 1 / (1 + np.exp(-X[:, 0])), "b", "a")
    model = classifier(class_weight={"a": 1, "b": 4}, max_evals=50_000).fit(X, y)
    assert model.decision_function([[0.0]]) == pytest.approx(np.log(4), abs=0.15)
    with pytest.raises(ValueError, match="class_weight"):
        classifier(class_weight="even").fit(X, y)


def test_programs_and_constants(rng):
    X = rng.normal(size=(2000, 2))
    y = rng.random(2000) < 1 / (1 + np.exp(1 - 1.5 * X[:, 0]))
    model = classifier(max_evals=50_000).fit(X, y)
    assert np.array_equal(model.program_(*X.T), model.decision_function(X))
    chances, design = model.predict_proba(X)[:, 1], np.c_[X[:, 0], np.ones(2000)]
    expected = np.linalg.inv(design.T * chances * (1 - chances) @ design).diagonal() ** 0.5
    np.testing.assert_allclose(model.constants_.std_error, expected, 0.02)

    model.fit(X, labels := np.array(["p", "q", "r"])[np.digitize(X[:, 1], [-1, 1])])
    odds = np.column_stack([model.program_[label](*X.T) for label in "pqr"])
    assert np.array_equal(odds, model.decision_function(X))
    for label, scores in model.score_front(X, labels).items():
        np.testing.assert_allclose(scores.test_error, scores.error)
        assert scores.score[model.front_[label].chosen] == model.score(X, labels)
