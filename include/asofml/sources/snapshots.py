"""Opens a run's typed tables as they stood at its cutoff."""

from datetime import datetime

from pyspark.sql import DataFrame

from asofml.errors import AsofmlError
from asofml.runs.parallel import side_by_side
from asofml.runs.records import Days, Ingested, Table
from asofml.runs.run import Run
from asofml.runs.snapshot import Snapshot, Snapshots
from asofml.sources import history
from asofml.sources.history import Clock
from asofml.sources.store import TableStore
from asofml.sql.columns import ASKED, KNOWN


def read_days(run: Run, tables: dict[str, Table]) -> dict[str, Days]:
    task, store = run.task, TableStore.of(run)

    def days(name: str) -> Days:
        if not task.sources[name].clock:
            return Days()
        frame = run.storage.parquet(store.rows_path(tables[name].folder))
        return history.whole_days(frame, task.sources[name], task.timezone, run.cutoff)

    return dict(zip(tables, side_by_side(days, tables), strict=True))


def snapshots_of(run: Run, tables: dict[str, Table], days: dict[str, Days]) -> Snapshots:
    task, store = run.task, TableStore.of(run)
    clocks = {
        name: Clock(task.sources[name], days[name], frozenset(table.zoneless), task.timezone)
        for name, table in tables.items()
    }

    def snapshot(name: str) -> Snapshot:
        if not store.is_whole(tables[name]):
            raise AsofmlError(f"The table of source '{name}' has been changed or removed. Run the ingest stage again.")
        frame = run.storage.parquet(store.rows_path(tables[name].folder))
        if ASKED in frame.columns:
            frame = history.with_outcomes(frame, clocks[task.labels.source], task.labels.wait)
        return as_snapshot(name, frame, clocks[name], run.cutoff, tables[name].from_text)

    return dict(zip(tables, side_by_side(snapshot, tables), strict=True))


def as_snapshot(
    name: str, frame: DataFrame, clock: Clock, cutoff: datetime | None, from_text: dict[str, str]
) -> Snapshot:
    frame = history.with_clocks(frame, clock, cutoff, f"sources.{name}")
    prompt = KNOWN in frame.columns and clock.is_prompt
    return Snapshot(name, clock.spec, frame, clock.days.time, prompt, from_text)


def open_snapshots(run: Run) -> Snapshots:
    ingested = run.result(Ingested)
    return snapshots_of(run, ingested.tables, ingested.days)


def release_tables(run: Run) -> None:
    if ingested := run.manifest(Ingested):
        for table in ingested.result.tables.values():
            TableStore.of(run).release(table.folder)
