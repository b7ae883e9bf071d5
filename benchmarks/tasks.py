"""Generated projects."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import asofml
from benchmarks.harness import Shape, fresh


def flat_project(rows: int) -> Path:
    """The target is x0 + x1 * x2 plus noise, above 0.5. Only a model that finds the product reaches an AUC of 0.85."""
    random, folder = np.random.default_rng(0), fresh(f"flat-{rows}")
    numbers = random.normal(0, 1, (rows, 3)).round(3)
    target = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] + random.normal(0, 1, rows) > 0.5
    table = pd.DataFrame(np.where(random.random(numbers.shape) < 0.01, np.nan, numbers)).add_prefix("x")
    table = table.assign(id=np.arange(rows), kind=random.choice(["a", "b", "c"], rows), y=target)
    table.to_parquet(folder / "rows.parquet", row_group_size=500_000)
    task = {
        "name": "flat",
        "sources": {"rows": {"path": "rows.parquet"}},
        "labels": {"source": "rows", "id": "id", "target": "y"},
        "features": {"row": {"columns": "*"}},
        "model": {"task": "binary"},
    }
    (folder / "task.yaml").write_text(json.dumps(task, indent=1))
    return folder


def events_project() -> Path:
    """The skewed shape, with 15 window aggregates and a lookup, and the flights' grid. The target is noise."""
    shape, folder = Shape("skewed", skew="zipf"), fresh("events")
    if not shape.is_written:
        shape.paths(asofml.start_spark())
    aggregates = {"windows": ["7d", "30d", "365d"], "aggregate": {"v0": ["count", "sum", "mean", "min", "max"]}}
    task = {
        "name": "events",
        "sources": {
            "labels": {"path": str(shape.folder / "labels")},
            "events": {"path": str(shape.folder / "events"), "time": "t", "delay": "1h"},
        },
        "labels": {"source": "labels", "predict_at": "t", "horizon": "1d", "target": "pmod(hash(id), 10) < 3"},
        "features": {
            "past": {"source": "events", "keys": "k", **aggregates},
            "last": {"source": "events", "keys": "k", "columns": "v0"},
        },
        "split": {"test": "60d"},
        "model": {
            "task": "binary",
            "candidates": {"logistic_regression": {"regParam": [0.01, 0.1]}, "xgboost": {"max_depth": [4, 6]}},
        },
    }
    (folder / "task.yaml").write_text(json.dumps(task, indent=1))
    return folder
