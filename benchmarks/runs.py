"""Whole `asofml run`s of several kinds and sizes, each from a cold process. Arguments pick rows."""

import json
import sys
from functools import partial

from benchmarks.harness import command, row
from benchmarks.tasks import KINDS, events_project, flat_project

PROJECTS = {
    **{f"{kind}, 2,000 rows": partial(flat_project, kind, 2_000) for kind in KINDS},
    **{f"narrow, {rows:,} rows": partial(flat_project, "narrow", rows) for rows in (5_000, 5_000_000)},
    "10M events": events_project,
}

if __name__ == "__main__":
    row("task", "run", "fit", "gates' share", "test score", "driver MB", "all processes MB")
    for name in sys.argv[1:] or PROJECTS:
        cost = command("asofml", "run", "task.yaml", "--json", folder=PROJECTS[name]())
        summary = json.loads(cost.output)
        seconds, metrics = summary["seconds"], summary["metrics"]
        score = next(f"{each} {metrics[each]:.3f}" for each in ("auc", "r2", "silhouette") if each in metrics)
        share = f"{seconds['gates'] / cost.seconds:.0%}"
        row(name, cost.seconds, seconds["fit"], share, score, cost.driver_mb, cost.total_mb)
