import copy
import math

import numpy as np
import pytest
from sklearn import metrics
from support import KINDS, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.genomes.population import Population

PSET = rich_set()


def formula(text, **options):
    return gx.PrefixChromosome.from_expression(text, PSET, **options)


def test_rubrics_of_form_need_no_targets():
    rubrics = ["size", "depth", "complexity", "chars", "inputs_used"]
    assert gx.Evaluator([[1, 1]], rubrics=rubrics)(formula("(a + b)*a")) == (5, 2, 11, 9, 2)


def test_several_targets():
    X, pair = [[1, 2], [0, 4]], formula("a, b/a")
    assert gx.Evaluator(X[:1], [[2, 5]], ["mse", "max_error", "cases"])(pair) == (5, 3, 1, 3)
    scores = gx.Evaluator(X, [[2, 5], [0, 0]], ["failures", "cases"])(pair)
    assert scores == (1, 1, gx.WORST, 3, gx.WORST)


def test_ferreiras_fitness():
    X, y = [[10, 0], [20.005, 0], [500, 0]], [11, 20, 30]
    assert gx.Evaluator(X, y, gx.SelectionRange(100, 0.01))(formula("a")) == (199,)
    relative = gx.Evaluator(X, y, gx.SelectionRange(20, 0, relative=True))
    assert relative(formula("a")) == pytest.approx((20 - 100 / 11 + 20 - 0.025,))
    assert relative.weights == (1,)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1]])
def test_two_classes_by_a_threshold(labels):
    X, _ = table(500)
    second = X[:, 0] > X[:, 1] ** 2
    y, weights = np.array(labels)[second * 1], X[:, 1]
    evaluate = gx.Evaluator(X, y, ["error_rate", "log_loss"], threshold=0.2, sample_weight=weights)
    margin = X[:, 0] - X[:, 1] - 0.2
    wrong = (margin > 0) != second
    loss = metrics.log_loss(second, 1 / (1 + np.exp(-margin)), sample_weight=weights)
    assert evaluate(formula("a - b")) == pytest.approx((np.average(wrong, weights=weights), loss))
    assert np.array_equal(evaluate.errors([formula("a - b")])[0], wrong)


def test_several_classes_by_the_largest_output():
    X, _ = table(500)
    y = np.random.default_rng(0).choice(["x", "y", "z"], 500)
    outputs = np.column_stack([X, X[:, 0] * X[:, 1]])
    chances = np.exp(outputs) / np.exp(outputs).sum(axis=1, keepdims=True)
    evaluate = gx.Evaluator(X, y, ["error_rate", "log_loss"])
    expected = np.mean(evaluate.classes[outputs.argmax(axis=1)] != y), metrics.log_loss(y, chances)
    assert evaluate(formula("a, b, a*b")) == pytest.approx(expected)
    with pytest.raises(ValueError, match="1 outputs and y has 3 classes"):
        evaluate(formula("a"))


def test_users_rubrics_get_what_they_name():
    X, y = table()

    @gx.rubric(maximize=True)
    def correlation(predicted, truth):
        return np.corrcoef(predicted, truth)[0, 1]

    rubrics = [correlation, metrics.r2_score, lambda individual: len(individual), "mse"]
    evaluate = gx.Evaluator(X, y, rubrics)
    expected = np.corrcoef(X[:, 0], y)[0, 1], metrics.r2_score(y, X[:, 0]), 1
    assert evaluate(formula("a"))[:3] == pytest.approx(expected)
    assert evaluate.weights == (1, 1, -1, -1)
    assert evaluate(formula("exp(1e4*a)")) == (-gx.WORST, -gx.WORST, gx.WORST, gx.WORST)
    assert gx.Evaluator(X, y, lambda outputs: np.exp(outputs).sum())(formula("1e4")) == (gx.WORST,)


@pytest.mark.filterwarnings("error::deap_gepx.SlowPrimitiveWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_per_case_loss_is_compiled(dtype):
    @gx.rubric(per_case=True)
    def cauchy(output, target):
        return math.log(1 + (output - target) ** 2)

    X, y = table(1000)
    expected = np.average(np.log1p((X[:, 0] - y) ** 2), weights=y)
    evaluate = gx.Evaluator(X, y, cauchy, sample_weight=y, dtype=dtype)
    assert evaluate(formula("a")) == pytest.approx((expected,))


def test_rubrics_share_one_run():
    calls = []

    @gx.primitive(pure=False)
    def note(a):
        calls.append(a)
        return a

    program = gx.Program.from_prefix("note x", gx.PrimitiveSet(["x"], [note]))
    gx.Evaluator([1, 2], [1, 2], ["mse", "cases", "failures", lambda outputs: 0])(program)
    assert calls == [1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_linear_weights_are_those_of_least_squares(kind):
    X, y = table(900)
    weights, pset = X[:, 0], gx.PrimitiveSet(2, ["add", "mul", "sin"], ephemeral=(0, 1))
    several = {"outputs": 3} if kind == "machine" else {"genes": 3}
    evaluate = gx.Evaluator(X, y, sample_weight=weights)
    for individual in sample(kind, 20, pset, linker="linear", **several):
        parts = gx.Program(Population.of([individual]).parts(np.zeros(1, np.int64)))(*X.T)
        design = np.column_stack([np.ones(900), *parts]) * np.sqrt(weights)[:, None]
        solution = np.linalg.lstsq(design, y * np.sqrt(weights), rcond=1e-9)[0]
        best = np.sum((design @ solution - y * np.sqrt(weights)) ** 2) / weights.sum()
        (score,) = evaluate(individual)
        assert score == pytest.approx(best, rel=1e-6, abs=1e-12)
        given = np.average((gx.compile(individual)(*X.T) - y) ** 2, weights=weights)
        assert score == pytest.approx(given, rel=1e-9, abs=1e-25)


def test_linear_weights_go_stale_and_are_never_refitted_on_held_out_data():
    X, y = table()
    individual = formula("a*a + b", genes=2, linker="linear")
    for export in (gx.compile, gx.to_sympy):
        with pytest.raises(ValueError, match=r"ev\.fit"):
            export(individual)
    gx.Evaluator(X, 3 * y + 1)(individual)
    assert individual.weights == pytest.approx((1, 3, 3))
    assert gx.Evaluator(X, 3 * y)(copy.deepcopy(individual)) == pytest.approx((1,))
    assert gx.Evaluator(X, y).fit(individual).weights == pytest.approx((0, 1, 1), abs=1e-12)
    assert gx.mutRotate(individual)[0].weights is None
    assert gx.Evaluator(X, y)(formula("exp(1e4*a) + b", genes=2, linker="linear")) == (gx.WORST,)


def test_an_ensemble_votes_and_failures_abstain():
    voters = [formula("a, b, 0*a"), formula("b, a, 0*a"), formula("a/b, b, 0*a")]
    classify = gx.classifier(voters, ["x", "y", "z"])
    assert classify([3, 1, -1, 3], [1, 3, -1, 0]).tolist() == ["x", "y", "z", "x"]
    assert gx.classifier([formula("a")], threshold=2)(a=3, b=0) == 1
    with pytest.raises(ValueError, match="3 outputs cannot choose among 2"):
        gx.classifier(voters)(1, 1)


SQUARE = gx.Program.from_prefix("mul x x", gx.PrimitiveSet(["x"], ["mul"]))


@pytest.mark.parametrize(
    "names",
    [
        "target, output",
        "y_true, y_pred",
        "actual, predicted",
        "obs, sim",
        "y, y_hat",
        "truth, b",
        "true_prob, predicted_label",
        "expected_output, model_output",
    ],
)
@pytest.mark.parametrize("per_case", [False, True])
def test_names_say_which_argument_is_the_truth(names, per_case):
    truth, output = names.split(", ")
    for signature in (names, f"{output}, {truth}"):
        function = eval(f"lambda {signature}: np.sum({output} / {truth})")
        function = eval(f"lambda {signature}: {output} / {truth}") if per_case else function
        assert gx.Evaluator([2], [8], gx.rubric(function, per_case=per_case))(SQUARE) == (0.5,)


@pytest.mark.parametrize(
    "function",
    [
        lambda y, f: 0,
        lambda observed, expected: 0,
        lambda expected_output, actual_output: 0,
        lambda true_fit, b: 0,
    ],
)
def test_names_that_could_mean_either_are_refused(function):
    with pytest.raises(ValueError, match="call them outputs and targets"):
        gx.rubric(function)


@pytest.mark.parametrize(
    ("name", "sign"),
    [("r2_score", 1), ("mean_absolute_percentage_error", -1), ("mean_pinball_loss", -1)],
)
def test_a_scikit_learn_metric_is_weighted_and_has_its_direction(name, sign):
    metric, x, weights = getattr(metrics, name), np.array([1, 2, 3, 1e200]), [1, 2, 5, 0]
    evaluator = gx.Evaluator(x, [2, 3, 5, 7], metric, sample_weight=weights)
    assert evaluator(SQUARE) == (metric([2, 3, 5], x[:3] ** 2, sample_weight=weights[:3]),)
    assert evaluator.weights == (sign,)


def test_a_metric_with_no_direction_or_no_weights_is_refused():
    with pytest.raises(ValueError, match="maximize="):
        gx.Evaluator([1], [1], metrics.matthews_corrcoef)
    with pytest.raises(ValueError, match="cannot take sample_weight"):
        gx.Evaluator([1], [1], metrics.max_error, sample_weight=[2])


@pytest.mark.filterwarnings("ignore::deap_gepx.SlowPrimitiveWarning")
def test_scores_of_a_loss_in_python_are_not_remembered():
    state, x = {"extra": 0}, np.ones(600)
    loss = gx.rubric(lambda output, target: output - target + state["extra"], per_case=True)
    evaluator = gx.Evaluator(x, x, loss).for_one_run()
    assert evaluator(SQUARE) == (0,)
    state["extra"] = 5
    assert evaluator(SQUARE) == (5,)
