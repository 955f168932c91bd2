"""The estimators on real tables, with default settings: python real_tables.py DATA_FOLDER [parts].

`regression` needs `tables/*.tsv.gz` and `published.csv`, SRBench's median test R² by table.
`classes` uses the tables that come with scikit-learn. The seeds are those of the splits.
"""

import itertools

import numpy as np
import pandas as pd
from forms import options_of, run_all
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deap_gepx as gx


def fit_table(path, seed):
    table = pd.read_csv(path, sep="\t").to_numpy(float)
    X, X_test, y, y_test = train_test_split(
        table[:, :-1], table[:, -1], test_size=0.25, random_state=seed
    )
    model = gx.SymbolicRegressor(random_state=seed).fit(X[:10_000], y[:10_000])
    score = 1 - np.mean((model.predict(X_test) - y_test) ** 2) / y_test.var()
    return {
        "table": path.name.removesuffix(".tsv.gz"),
        "score": score if np.isfinite(score) else -np.inf,
        "symbols": model.program_.size,
        "found": model.front_[model.front_.chosen].formula,
    }


def regression(options):
    paths = [p for p in sorted((options.folder / "tables").glob("*.gz")) if "_fri_" not in p.name]
    fits = pd.DataFrame(run_all(fit_table, itertools.product(paths, options.seeds), options.jobs))
    for fit in fits.itertuples() if options.show else ():
        print(f"{fit.table:24} {fit.score:7.3f} {fit.symbols:3}  {fit.found}")
    published = pd.read_csv(options.folder / "published.csv", index_col=0)
    medians = fits.groupby("table")[["score", "symbols"]].median().join(published)
    print(medians.round(3).to_string())
    limits = published.Linear.clip(upper=0)[fits.table].to_numpy() - 0.1
    print(
        f"mean R² {medians.score.clip(lower=0).mean():.3f} (XGBoost {medians.XGB.mean():.3f}), "
        f"median size {fits.symbols.median()}, "
        f"{np.sum(fits.score < limits)} blow-ups in {len(fits)}"
    )


def fit_classes(name, seed):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return name, *(
        log_loss(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba"))
        for model in (gx.SymbolicClassifier(random_state=seed), logistic)
    )


def classes(options):
    jobs = itertools.product(["wine", "iris", "breast_cancer", "digits"], options.seeds)
    fits = run_all(fit_classes, jobs, options.jobs)
    losses = pd.DataFrame(fits, columns=["table", "ours", "logistic"]).groupby("table").mean()
    print(losses.assign(ratio=losses.ours / losses.logistic).round(3).to_string())


if __name__ == "__main__":
    options = options_of(__doc__, ["regression", "classes"], seeds=[23654, 15795, 860])
    for part in options.parts:
        {"regression": regression, "classes": classes}[part](options)
