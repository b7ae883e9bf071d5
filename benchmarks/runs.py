"""Whole `asofml run`s, each from a cold process, with the gates' share and peak memory."""

import json
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import command, fresh, row
from benchmarks.tasks import events_project, flat_project


def flights_project() -> Path:
    command("asofml", "init", ".", folder=(folder := fresh("flights")))
    return folder


PROJECTS = {
    "flights": flights_project,
    "5,000 rows": partial(flat_project, 5_000),
    "5M rows": partial(flat_project, 5_000_000),
    "10M events": events_project,
}

if __name__ == "__main__":
    row("task", "run", "gates", "share", "AUC", "driver MB", "all processes MB")
    for name in sys.argv[1:] or PROJECTS:
        cost = command("asofml", "run", "task.yaml", "--json", folder=PROJECTS[name]())
        summary = json.loads(cost.output)
        gates = summary["seconds"]["gates"]
        row(
            name,
            cost.seconds,
            gates,
            f"{gates / cost.seconds:.0%}",
            f"{summary['metrics']['auc']:.3f}",
            cost.driver_mb,
            cost.total_mb,
        )
