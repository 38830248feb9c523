"""Tables on default settings against scikit-learn's MLP, and the cost of loading a large one.

python benchmarks/tables.py scores [EPOCHS] [KEY.PATH=VALUE ...]    (needs scikit-learn)
python benchmarks/tables.py loading ROWS
"""

import contextlib
import io
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import duckdb
import numpy as np

import dist_engine as de

SPLITS = 10


def config(folder, epochs, **data):
    data = {"type": "table", "train": str(folder / "train.csv"), "target": "target", **data}
    train = {"epochs": epochs, "evaluate_every_steps": 10**6}  # Only the final score is wanted.
    return {"output": str(folder / "run"), "model": {"type": "mlp"}, "data": data, "train": train}


def our_score(folder, table, train, valid, epochs, overrides):
    header = ",".join([*table.feature_names, "target"])
    for name, rows in (("train", train), ("valid", valid)):
        values = np.column_stack([table.data, table.target])[rows]
        np.savetxt(folder / f"{name}.csv", values, "%.10g", ",", header=header, comments="")
    with contextlib.redirect_stdout(io.StringIO()):
        trainer = de.Trainer(config(folder, epochs, valid=str(folder / "valid.csv")), overrides)
        scores = trainer.fit(overwrite=True)["valid"]
    return scores.get("accuracy", scores.get("rmse"))


def their_scores(table, train, valid, seed):
    """With scaled inputs. A regression is also run with a scaled target, and with that and early stopping."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.preprocessing import StandardScaler

    x, y = StandardScaler().fit(table.data[train]).transform(table.data), table.target
    if "target_names" in table:
        return {"scikit-learn": MLPClassifier(random_state=seed).fit(x[train], y[train]).score(x[valid], y[valid])}
    models = {
        "scikit-learn": MLPRegressor(random_state=seed),
        "2,000 epochs": MLPRegressor(max_iter=2000, random_state=seed),
    }
    for name, stops in (("scaled target", False), ("and early stopping", True)):
        regressor = MLPRegressor(random_state=seed, early_stopping=stops)
        models[name] = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    errors = {name: model.fit(x[train], y[train]).predict(x[valid]) - y[valid] for name, model in models.items()}
    return {name: np.sqrt(np.mean(error**2)) for name, error in errors.items()}


def scores(folder, epochs="100", *overrides):
    from sklearn import datasets

    warnings.simplefilter("ignore")  # That its default of 200 epochs has not converged.
    for name in ("wine", "breast_cancer", "diabetes"):
        table, results = getattr(datasets, f"load_{name}")(), []
        for seed in range(SPLITS):
            valid, train = np.split(np.random.default_rng(seed).permutation(len(table.data)), [len(table.data) // 5])
            ours = our_score(folder, table, train, valid, int(epochs), [f"seed={seed}", *overrides])
            results.append({"dist-engine": ours, **their_scores(table, train, valid, seed)})
        for trainer in results[0]:
            values = [result[trainer] for result in results]
            print(f"{name:14} {trainer:19} {np.mean(values):8.3f} +- {np.std(values, ddof=1) / SPLITS**0.5:.3f}")


def loading(folder, rows):
    numbers = ", ".join(f"round(random() * 100, 4) as x{number}" for number in range(10))
    others = "'town ' || (range % 50) as town, date '2020-01-01' + (range % 999)::int as day, random() as target"
    duckdb.sql(f"copy (select {numbers}, {others} from range({int(rows)})) to '{folder / 'train.csv'}'")
    started = time.process_time()
    de.Trainer(config(folder, 1))
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    size = (folder / "train.csv").stat().st_size / 2**20
    print(f"{int(rows):,} rows, {size:.0f} MB: {seconds:.1f} s of CPU, at most {peak:.0f} MB in the process")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"scores": scores, "loading": loading}[sys.argv[1]](Path(scratch), *sys.argv[2:])
