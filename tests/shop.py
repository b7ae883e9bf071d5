"""A small timed task with every kind of source and treatment, which the tests of the later stages share."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

FIRST = datetime(2024, 1, 1, tzinfo=UTC)
WORDS = np.array("please rush gift fragile late door bell floor paid cash again thanks".split())  # noqa: SIM905


def write_shop(project, orders=1500, **sections):
    """Orders that are returned more often when they are dear. Prices rise over time, so test rows differ."""
    random = np.random.default_rng(0)
    hours = np.sort(random.integers(0, 100 * 24, orders))
    at = pd.Timestamp(FIRST) + pd.to_timedelta(hours * 60 + 30, "min")
    price = random.lognormal(3 + hours / 6000, 0.5).round(2)
    frame = pd.DataFrame(
        {
            "id": np.arange(orders),
            "at": at,
            "user": random.integers(0, 40, orders),
            "price": np.where(random.random(orders) < 0.1, np.nan, price),
            "items": pd.array(np.where(random.random(orders) < 0.1, None, random.integers(1, 5, orders)), "Int64"),
            "color": np.where(hours > 95 * 24, "new", random.choice(["red", "blue", None], orders)),
            "product": [f"p{each}" for each in random.integers(0, 300, orders)],
            "note": [" ".join(random.choice(WORDS, 5)) for _ in range(orders)],
            "returned": np.where(random.random(orders) < 1 / (1 + (25 / price) ** 3), "Yes", "No"),
        }
    )
    project.write("orders.parquet", frame)
    times = pd.Timestamp(FIRST) + pd.to_timedelta(random.integers(0, 100 * 24, 4000) * 60 + 30, "min")
    visits = pd.DataFrame(
        {
            "visit": np.arange(4000),
            "user": random.integers(0, 40, 4000),
            "at": times,
            "pages": random.integers(1, 50, 4000),
        }
    )
    visits["known"] = visits["at"] + pd.to_timedelta(random.choice([0, 0, 30], 4000), "h")
    corrections = visits[::5].assign(
        pages=lambda rows: rows.pages + 100, known=lambda rows: rows.known + pd.Timedelta(days=2)
    )
    project.write("visits.parquet", pd.concat([visits, corrections]))
    project.task(**TASK | sections)
    return frame


TASK = {
    "sources": {
        "orders": {"path": "orders.parquet", "time": "at"},
        "visits": {
            "path": "visits.parquet",
            "time": "at",
            "known_at": "known",
            "revision_key": "visit",
            "order_by": "visit",
        },
    },
    "labels": {"source": "orders", "id": "id", "predict_at": "at", "horizon": "2d", "target": "returned"},
    "features": {
        "order": {"columns": ["price", "items", "color"]},
        "week": {"source": "visits", "keys": "user", "windows": "7d", "aggregate": {"*": "count", "pages": "sum"}},
        "visit": {"source": "visits", "keys": "user", "columns": "pages"},
    },
    "split": {"test": "20d"},
    "model": {"task": "binary", "positive": "Yes", "folds": 1, "candidates": {"logistic_regression": {"maxIter": 10}}},
}
EVERY_TREATMENT = {
    "features": TASK["features"] | {"order": {"columns": ["price", "items", "color", "product", "note", "user", "id"]}},
    "model": TASK["model"]
    | {
        "encode": {"order_user": "frequency", "order_id": "hash"},
        "impute": {"order_items": "mode", "visit_pages": "mean"},
    },
}
