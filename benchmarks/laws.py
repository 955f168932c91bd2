"""Exact recovery of clean laws, with default settings: python laws.py DATA_FOLDER [suites].

The folder holds `laws.json`. A law is recovered when 90% of fresh rows, on ranges half as long
again, come out within 1e-7.
"""

import json
import time

import numpy as np
import pandas as pd
import sympy
from forms import function_of, options_of, run_all

import deap_gepx as gx


def draw(inputs, rng, n_rows, wider):
    columns = []
    for own in inputs:
        low, high = own["range"]
        if wider:
            margin = (high - low) / 4
            low, high = (low / 2, 1.5 * high) if low >= 0 else (low - margin, high + margin)
        if own["scale"] == "log":
            values = np.sign(low) * np.exp(
                rng.uniform(*sorted(np.log(np.abs([low, high]))), n_rows)
            )
        else:
            values = rng.uniform(low, high, n_rows)
        values = np.round(values) if own["scale"] == "int" else values
        columns.append(values * rng.choice([-1, 1], n_rows) if own["signed"] else values)
    return np.column_stack(columns)


def fit_law(problem, seed):
    names = dict(zip(problem["inputs"], sympy.symbols(f"x:{len(problem['inputs'])}")))
    law = sympy.sympify(problem["formula"], {"arcsin": sympy.asin, "arccos": sympy.acos, **names})
    truth, rng = function_of(law, len(names)), np.random.default_rng(seed)
    X, fresh = (draw(problem["inputs"].values(), rng, 20_000, wider) for wider in (False, True))
    X, fresh = X[np.isfinite(truth(X))][:1000], fresh[np.isfinite(truth(fresh))][:2000]
    y, expected, started = truth(X), truth(fresh), time.process_time()
    try:
        model = gx.SymbolicRegressor(random_state=seed).fit(X, y)
    except ValueError as refusal:
        return problem["name"], False, 0.0, str(refusal)
    seconds = time.process_time() - started
    is_exact = np.mean(np.abs(model.predict(fresh) - expected) <= 1e-7 * np.abs(expected)) >= 0.9
    return problem["name"], is_exact, seconds, model.front_[model.front_.chosen].formula


if __name__ == "__main__":
    suites = ["feynman", "realistic", "classics", "phybench", "livermore2"]
    options = options_of(__doc__, suites, seeds=[0])
    problems = json.loads((options.folder / "laws.json").read_text())
    fit_law(problems["classics"][0], 0)  # loads the kernels
    for suite in options.parts:
        jobs = [(problem, seed) for problem in problems[suite] for seed in options.seeds]
        columns = ["law", "exact", "seconds", "found"]
        fits = pd.DataFrame(run_all(fit_law, jobs, options.jobs), columns=columns)
        for fit in fits.itertuples() if options.show else ():
            print(f"{fit.law:24} {'ok' if fit.exact else '--'} {fit.seconds:5.2f} s  {fit.found}")
        print(
            f"{suite}: {fits.exact.sum()} of {len(fits)} recovered, in a median of "
            f"{fits.seconds[fits.exact].median():.2f} s; all fits took {fits.seconds.sum():.0f} s",
            flush=True,
        )
