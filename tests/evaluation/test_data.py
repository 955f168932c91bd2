import numpy as np
import pandas as pd
import pytest

import deap_gepx as gx

ROWS = np.array([[1.0, 10, 100], [2, 20, 200]])


def error_of_first_input(X, inputs):
    program = gx.Program.from_prefix(inputs[:1], gx.PrimitiveSet(inputs, ["add"]))
    return gx.Evaluator(X, ROWS[:, 0])(program)[0]


@pytest.mark.parametrize(
    ("labels", "inputs"),
    [
        (["B", "A", "C"], ["a", "b", "c"]),
        (["Mass ", "Flow Rate", "other"], ["flow_rate", "mass", "c"]),
        (["other", "more", "A."], ["a", "b", "c"]),
        (["X1", "X0", "X2"], ["x0", "x1", "x2"]),
    ],
)
def test_labels_that_all_but_name_inputs_elsewhere_are_refused(labels, inputs):
    table = pd.DataFrame(ROWS, columns=labels)
    with pytest.raises(ValueError, match="looks like the input"):
        error_of_first_input(table, inputs)
    assert error_of_first_input(np.asarray(table), inputs) == 0


@pytest.mark.parametrize(
    ("labels", "inputs"),
    [
        (["A", "B ", "other"], ["a", "b", "c"]),
        (["X1", "X2", "X3"], ["x0", "x1", "x2"]),
        (["arg1", "arg2", "arg3"], ["ARG0", "ARG1", "ARG2"]),
        (["%", "column_names", "#"], ["a", "$", "c"]),
    ],
)
def test_other_labels_go_by_position(labels, inputs):
    assert error_of_first_input(pd.DataFrame(ROWS, columns=labels), inputs) == 0


@pytest.mark.parametrize(
    ("module", "maker"),
    [("pyarrow", "table"), ("pyarrow", "record_batch"), ("polars", "DataFrame")],
)
def test_other_data_frames_go_by_name(module, maker):
    make = getattr(pytest.importorskip(module), maker)
    table = make({"b": [10, 20], "a": [1.0, 2.0]})
    assert error_of_first_input(table, ["a", "b"]) == 0
    double = gx.Program.from_prefix("add a a", gx.PrimitiveSet(["a", "b"], ["add"]))
    for y in (table["b"], make({"y": [10, 20]})):
        assert gx.Evaluator(table, y, rubrics=["mae"])(double) == (12,)
    with pytest.raises(ValueError, match="column 'a' of X has NaN"):
        error_of_first_input(make({"a": [1.0, None]}), ["a"])
