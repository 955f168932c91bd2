"""The regressor on few, noisy rows: python few_rows.py DATA_FOLDER [parts].

A part is `noise`, `experiments`, or the name of a JSON file of laws in the folder, such as `small`.
Every fit has default settings.
"""

import itertools
import json

import numpy as np
import pandas as pd
import sympy
from forms import function_of, has_form, options_of, refitted, run_all

import deap_gepx as gx

# Each law with rough constants, which are then fitted, and whether its scatter is relative.
EXPERIMENTS = {
    "hubble": ("480.0*x0", False),
    "kepler": ("365.0*x0**(3/2)", True),
    "leavitt": ("15.5 - 2.0*x0", False),
    "bode": ("0.4 + 0.15*exp(0.7*x0)", True),
    "ideal_gas": ("2.1 + log(x0*x1/x2)", False),
    "planck": ("-114.7 + log(x0**3/(exp(4.8e-11*x0/x1) - 1))", False),
}


def fit_law(case, index, seed):
    rng, law = np.random.default_rng([seed, index]), sympy.sympify(case["formula"])
    low, high = np.array(case["ranges"], float).T
    truth = function_of(law, len(low))

    def draw(n_rows):
        X = rng.uniform(low, high, (n_rows, len(low)))
        scale = np.abs(truth(X)) if case["relative"] else np.ones(n_rows)
        return X, truth(X) + case["noise"] * scale * rng.normal(size=n_rows), scale

    (X, y, scale), (fresh, observed, fresh_scale) = draw(case["rows"]), draw(2000)
    model = gx.SymbolicRegressor(random_state=seed).fit(X, y)
    ours, ideal = (
        np.mean(np.square((predict(fresh) - truth(fresh)) / fresh_scale))
        for predict in (model.predict, refitted(law, X, y, scale, sympy.Number))
    )
    bottom, top = model.predict_interval(fresh, level=0.9)
    return {
        "law": case["formula"],
        "right": has_form(model.sympy(), law, fresh[:300], case["relative"]),
        "regret": np.nan_to_num(ours / ideal, nan=np.inf),
        "covered": np.mean((bottom <= observed) & (observed <= top)),
        "found": model.front_[model.front_.chosen].formula,
    }


def laws(options, name):
    cases = json.loads((options.folder / f"{name}.json").read_text())
    jobs = [(case, index, seed) for index, case in enumerate(cases) for seed in options.seeds]
    fits = pd.DataFrame(run_all(fit_law, jobs, options.jobs))
    for fit in fits.itertuples() if options.show else ():
        print(f"{fit.law:42} {'ok' if fit.right else '--'} {fit.regret:8.2f}  {fit.found}")
    print(
        f"{name}: right form in {fits.right.sum()} of {len(fits)} ({fits.right.mean():.0%}), "
        f"median regret {fits.regret.median():.2f}, over 10 in {np.mean(fits.regret > 10):.1%}, "
        f"90% intervals cover {fits.covered[fits.right].mean():.1%}"
    )


def fit_noise(n_rows, n_columns, seed):
    rng = np.random.default_rng([seed, n_rows, n_columns])
    X, y = rng.uniform(1, 10, (n_rows, n_columns)), rng.normal(3 * (seed % 2), size=n_rows)
    return n_rows, n_columns, gx.SymbolicRegressor(random_state=seed).fit(X, y).sympy(digits=3)


def noise(options):
    jobs = list(itertools.product((10, 30, 100, 1000), (1, 5, 20), options.seeds))
    wrong = [fit for fit in run_all(fit_noise, jobs, options.jobs) if fit[2].free_symbols]
    for fit in wrong if options.show else ():
        print(*fit)
    print(f"pure noise: a constant in {len(jobs) - len(wrong)} of {len(jobs)}")


def fit_experiment(folder, name, seed):
    table = pd.read_csv(folder / "experiments" / f"{name}.tsv.gz", sep="\t").to_numpy(float)
    X, y, (law, relative) = table[:, :-1], table[:, -1], EXPERIMENTS[name]
    found = gx.SymbolicRegressor(random_state=seed).fit(X, y).sympy()
    return name, has_form(found, sympy.sympify(law), X, relative), found.n(5)


def experiments(options):
    jobs = itertools.product([options.folder], EXPERIMENTS, options.seeds)
    fits = list(run_all(fit_experiment, jobs, options.jobs))
    for fit in fits if options.show else ():
        print(*fit)
    counts = {name: sum(right for own, right, _ in fits if own == name) for name in EXPERIMENTS}
    print(f"experiments, right in {len(options.seeds)} seeds: {counts}")


if __name__ == "__main__":
    options = options_of(__doc__, ["small", "noise", "experiments"], seeds=list(range(10, 16)))
    for part in options.parts:
        if part in ("noise", "experiments"):
            {"noise": noise, "experiments": experiments}[part](options)
        else:
            laws(options, part)
