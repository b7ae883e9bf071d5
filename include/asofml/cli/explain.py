"""`explain`: one label row's features, and the source rows behind them."""

from argparse import Namespace
from typing import TYPE_CHECKING

from asofml.cli.starting import begin, scratch
from asofml.errors import InputError, suggest
from asofml.runs.cutoff import moment
from asofml.task.task import Task

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


def explain(options: Namespace) -> None:
    with scratch(begin(options)) as run:
        from asofml.features.engine import Engine
        from asofml.gates import explain as gates
        from asofml.gates.split import label_example
        from asofml.jobs.ingest_sources import ingest
        from asofml.labels.build import label_rows
        from asofml.sources.snapshots import open_snapshots
        from asofml.sql.columns import PREDICT_AT, TARGET

        plan = ingest(run).plan
        with run.session():
            task, snapshots = run.task, open_snapshots(run)
            rows = label_rows(task, plan, snapshots[task.labels.source], run.cutoff)
            for name, value in _wanted(
                task, options.id, [each for each in rows.columns if not each.startswith("__")]
            ).items():
                rows = rows.where(_equals(task, rows, name, value))
            rows = (
                rows.orderBy(*([PREDICT_AT] if task.labels.timed else ["__row"]), ascending=False)
                .limit(2)
                .localCheckpoint()
            )
            found = [
                row[0]
                for row in rows.select(label_example(task, rows, *([TARGET] if task.labels.target else []))).collect()
            ]
            if not found:
                raise InputError(
                    f"No label row with a known outcome has the id {' '.join(options.id)}. "
                    f"Check the values and the cutoff."
                )
            print(f"Label row: {found[0]}" + (f" (times are in {task.timezone})" if task.labels.timed else ""))
            if len(found) > 1:
                print("Other rows match too. Add COLUMN=VALUE, such as predict_at=2024-03-01, to choose another.")
            label = Engine(task, plan, snapshots).build(rows.limit(1)).localCheckpoint()
            print(*gates.explain(task, plan, snapshots, label), sep="\n")


def _wanted(task: Task, given: list[str], columns: list[str]) -> dict[str, str]:
    names = [*task.labels.identity, *(["predict_at"] if task.labels.generated else [])]
    spelt = {name.casefold(): name for name in columns}
    if len(given) == 1 and given[0].count(",") and (len(names) > 1 or given[0].count("=") > 1):
        given = given[0].split(",")
    wanted = {}
    for position, text in enumerate(given):
        name, equals, value = text.partition("=")
        if equals and name.casefold() in spelt:
            wanted[spelt[name.casefold()]] = value
        elif position < len(names):
            wanted[names[position]] = text
        else:
            raise InputError(f"--id: write '{text}' as COLUMN=VALUE. {suggest(name, columns)}")
    return wanted


def _equals(task: Task, rows: "DataFrame", name: str, value: str) -> "Column":
    from pyspark.sql import functions as F

    from asofml.sql.clock import instant
    from asofml.sql.columns import col, type_of

    kind = type_of(rows, name)
    return col(name) == (
        instant(moment(value, task.timezone, "--id"))
        if kind.simpleString() == "timestamp"
        else F.lit(value).try_cast(kind)
    )
