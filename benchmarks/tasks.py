"""Projects to time: the flights at several sizes, and generated ones of several kinds."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import asofml
from benchmarks.harness import Shape, command, fresh

SEARCH = {"logistic_regression": {"regParam": [0.01, 0.1]}, "xgboost": {"max_depth": [4, 6]}}
KINDS = ("flat", "300 features", "text", "many categories", "regression", "clustering")
FLIGHTS = 336_776


def flights_project(rows: int = FLIGHTS) -> Path:
    """The example, with a sample of its flights, or with copies of them that leave from further airports."""
    command("asofml", "init", ".", folder=(folder := fresh(f"flights-{rows}")))
    for name in ("flights", "weather") if rows != FLIGHTS else ():
        table = pd.read_csv(file := folder / "data" / f"{name}.csv", dtype=str, keep_default_na=False)
        if name == "flights" and rows < FLIGHTS:
            table.sample(rows, random_state=0).to_csv(file, index=False)
        for copy in range(1, rows // FLIGHTS):
            changed = {"origin": table.origin + str(copy)}
            if name == "flights":
                changed["flight"] = table.flight.astype(int) + 10_000 * copy
            table.assign(**changed).to_csv(file, index=False, header=False, mode="a")
    return folder


def flat_project(kind: str, rows: int, candidates: dict | None = None) -> Path:
    """Twelve numbers with gaps and four small categories, or what the kind says. The target needs a product."""
    random, folder = np.random.default_rng(0), fresh(f"{kind}-{rows}".replace(" ", "-"))
    numbers = random.normal(0, 1, (rows, {"300 features": 296, "narrow": 3}.get(kind, 12))).round(3)
    signal = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] + random.normal(0, 1, rows)
    table = pd.DataFrame(np.where(random.random(numbers.shape) < 0.05, np.nan, numbers)).add_prefix("n")
    table["id"], labels = np.arange(rows), {"source": "rows", "id": "id"}
    for at, size in enumerate((3,) if kind == "narrow" else (3, 8, 20, 50)):
        table[f"c{at}"] = random.choice([f"value {each}" for each in range(size)], rows)
    if kind == "text":
        words = np.array([f"word{at}" for at in range(5000)])[random.zipf(1.3, (rows, 12)) % 5000]
        table["note"] = [" ".join(each) + " good" * int(value > 2) for each, value in zip(words, signal, strict=True)]
    if kind == "many categories":
        table["shop"] = [f"s{each}" for each in random.integers(0, rows // 4, rows)]
    if kind != "clustering":
        table["y"], labels["target"] = signal.round(3) if kind == "regression" else signal > 0.5, "y"
    table.to_parquet(folder / "rows.parquet", row_group_size=100_000)
    model = {"task": kind if kind in ("regression", "clustering") else "binary"}
    model |= {"candidates": candidates} if candidates else {}
    sources = {"rows": {"path": "rows.parquet"}}
    return _write(folder, sources=sources, labels=labels, features={"row": {"columns": "*"}}, model=model)


def events_project() -> Path:
    """The skewed shape, with 15 window aggregates and a lookup, and the flights' grid. The target is noise."""
    shape = Shape("skewed", skew="zipf")
    if not shape.is_written:
        shape.paths(asofml.start_spark())
    aggregates = {"windows": ["7d", "30d", "365d"], "aggregate": {"v0": ["count", "sum", "mean", "min", "max"]}}
    return _write(
        fresh("events"),
        sources={
            "labels": {"path": str(shape.folder / "labels")},
            "events": {"path": str(shape.folder / "events"), "time": "t", "delay": "1h"},
        },
        labels={"source": "labels", "predict_at": "t", "horizon": "1d", "target": "pmod(hash(id), 10) < 3"},
        features={
            "past": {"source": "events", "keys": "k", **aggregates},
            "last": {"source": "events", "keys": "k", "columns": "v0"},
        },
        split={"test": "60d"},
        model={"task": "binary", "candidates": SEARCH},
    )


def _write(folder: Path, **sections: object) -> Path:
    (folder / "task.yaml").write_text(json.dumps({"name": "generated", **sections}, indent=1))
    return folder
