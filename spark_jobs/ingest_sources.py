"""Stage 1: each source as typed Parquet, and the rows of it that were known at the cutoff."""

from asofml.gates.ingest import check_ingest
from asofml.jobs.submit import submit_stage
from asofml.runs.records import Ingested
from asofml.runs.run import Run
from asofml.sources.ingest import Sources, write_tables
from asofml.sources.snapshots import read_days, snapshots_of
from asofml.sources.store import TableStore
from asofml.task.plan import Plan


def ingest(run: Run, plan: Plan | None = None) -> Ingested:
    """`plan` is a stored model's, when rows are to be scored with it."""
    store, held = TableStore.of(run), list[str]()
    with run.stage(Ingested) as stage:
        try:
            sources = Sources(run.storage, run.task, run.cutoff, plan)
            tables = write_tables(run, sources, store, held)
            days = read_days(run, tables)
            known = check_ingest(stage, sources.plan, snapshots_of(run, tables, days)) if tables else {}
        except Exception:
            for folder in held:
                store.release(folder)
            raise
        for table in tables.values():
            store.publish(table)
        result = Ingested(plan=sources.plan, tables=tables, days=days, known=known)
        counts = ", ".join(f"{name} {each.rows:,}" for name, each in known.items())
        stage.publish(result, f"{counts} rows known" if known else "no source is needed")
    return result


if __name__ == "__main__":
    submit_stage(lambda run, _: ingest(run), begins=True)
