"""The estimators against Operon and HROCH: python quality.py DATA_FOLDER [parts] [--methods ...].

The folder holds `formulas.json`, `tables/*.tsv.gz` and `ann_thyroid.tsv.gz`, from the Penn Machine
Learning Benchmarks. We get 2 s a fit and the peers 4 s, all on one thread.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

import deap_gepx as gx


def fit_ours(X, y, seed):
    model = gx.SymbolicRegressor(max_time=2, random_state=seed).fit(X, y)
    return model.predict, model.program_.size


def fit_operon(X, y, seed):
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,sin,cos,exp,log,sqrt,square,tanh,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        population_size=500,
        max_length=40,
        model_selection_criterion="bayesian_information_criterion",
        generations=10**6,
        max_evaluations=10**12,
        max_time=4,
        n_threads=1,
        random_state=seed,
    ).fit(X, y)
    # Each of its inputs carries a weight, which is three symbols as we count them.
    return model.predict, sum(3 if node.IsVariable else 1 for node in model.model_.Nodes)


def fit_hroch(X, y, seed):
    from HROCH import SymbolicRegressor

    SymbolicRegressor._estimator_type = "regressor"
    SymbolicRegressor._validate_data = validate_data
    model = SymbolicRegressor(num_threads=1, time_limit=4.0, random_state=seed + 1)
    model.fit(X, y)
    return model.predict, np.nan


METHODS = {"ours": fit_ours, "Operon": fit_operon, "HROCH": fit_hroch}


def formulas(folder, method, noise, seed):
    missed, problems = [], json.loads((folder / "formulas.json").read_text())
    for index, problem in enumerate(problems):
        rng, symbols = np.random.default_rng([seed, index]), sympy.symbols(list(problem["ranges"]))
        names = {"arcsin": sympy.asin, "arccos": sympy.acos, **{s.name: s for s in symbols}}
        truth = sympy.lambdify(symbols, sympy.sympify(problem["formula"], names))
        low, high = np.array(list(problem["ranges"].values())).T
        X, fresh = (
            rng.uniform(low, high, (1000, len(low))),
            rng.uniform(low / 2, high * 1.5, (2000, len(low))),
        )
        y, expected = truth(*X.T), truth(*fresh.T)
        predict, _ = METHODS[method](
            X, y + rng.normal(0, noise * np.sqrt(np.mean(y**2)), 1000), seed
        )
        close = np.abs(predict(fresh) - expected) <= 1e-3 * np.abs(expected)
        if close[np.isfinite(expected)].mean() < 0.9:
            missed.append(problem["name"].removeprefix("feynman_"))
    print(f"{method}, noise {noise}: {len(problems) - len(missed)} of {len(problems)} recovered")
    print("    missed:", *missed, flush=True)


def tables(folder, methods, seed):
    rows = {}
    for path in sorted((folder / "tables").glob("*.tsv.gz")):
        table = pd.read_csv(path, sep="\t").to_numpy(float)
        X, X_test, y, y_test = train_test_split(
            table[:, :-1], table[:, -1], test_size=0.25, random_state=1
        )
        X, y, row = X[:10_000], y[:10_000], rows.setdefault(path.name.removesuffix(".tsv.gz"), {})
        for method in methods:
            scale = (lambda a: a) if method == "ours" else StandardScaler().fit(X).transform
            started = time.perf_counter()
            predict, row[method, "size"] = METHODS[method](scale(X), y, seed)
            row[method, "seconds"] = time.perf_counter() - started
            row[method, "R²"] = r2_score(
                y_test,
                np.nan_to_num(
                    predict(scale(X_test)).astype(float), nan=1e30, posinf=1e30, neginf=1e30
                ),
            )
    results = pd.DataFrame(rows).T
    print(results.clip(lower=-9).round(3).to_string())
    for method in methods:
        own = results[method]
        print(
            f"{method}: mean R² {own['R²'].clip(lower=0).mean():.3f}, "
            f"{(own['R²'] < 0).sum()} below 0, "
            f"median size {own['size'].median()}, longest fit {own['seconds'].max():.2f} s"
        )


def thyroid(folder, seed):
    table = pd.read_csv(folder / "ann_thyroid.tsv.gz", sep="\t")
    y = table.pop("target")
    model = gx.SymbolicClassifier(max_time=10, random_state=seed).fit(table[:3772], y[:3772])
    print(f"thyroid: test error {1 - model.score(table[3772:], y[3772:]):.2%}  (target 1%)")
    for label, front in model.front_.items():
        print(f"    {label}: {front[front.chosen].formula}")


def many_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (1_100_000, 8))
    a, b, c, d, e = X.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(X))
    for n_rows in (10_000, 1_000_000):
        started = time.perf_counter()
        model = gx.SymbolicRegressor(max_time=10, random_state=seed).fit(X[:n_rows], y[:n_rows])
        seconds, score = time.perf_counter() - started, model.score(X[-100_000:], y[-100_000:])
        print(f"{n_rows} rows: held-out R² {score:.5f} in {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "parts", nargs="*", default=["formulas", "noise", "tables", "thyroid", "rows"]
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    np.seterr(all="ignore")
    gx.SymbolicRegressor(max_time=0.2).fit(
        *(np.random.default_rng(0).random(s) for s in [(99, 2), 99])
    )
    for part in options.parts:
        for method in options.methods if part in ("formulas", "noise") else ():
            formulas(options.folder, method, 1e-3 * (part == "noise"), options.seed)
        if part == "tables":
            tables(options.folder, options.methods, options.seed)
        elif part == "thyroid":
            thyroid(options.folder, options.seed)
        elif part == "rows":
            many_rows(options.seed)
