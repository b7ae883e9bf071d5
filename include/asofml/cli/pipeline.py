"""`run`, `features` and `score`: the DAG's own stages in one Spark session."""

import json
from argparse import Namespace

from asofml.cli.starting import begin, spark_for
from asofml.cli.summary import print_summary
from asofml.runs.cutoff import cutoff_from, moment
from asofml.runs.environment import absolute
from asofml.task.load import load_task


def run(options: Namespace) -> None:
    started = begin(options, training=True)
    from asofml.jobs.build_features import build
    from asofml.jobs.evaluate_model import evaluate
    from asofml.jobs.fit_pipeline import fit
    from asofml.jobs.ingest_sources import ingest
    from asofml.jobs.register_model import register
    from asofml.jobs.split_labels import split
    from asofml.jobs.submit import reported

    with reported(started):
        for stage in (ingest, split, build, fit, evaluate):
            stage(started)
        register(started, promote=options.promote)
    print_summary(started.storage.read(started.path("summary.json")), as_json=options.json)


def features(options: Namespace) -> None:
    started, out = begin(options), absolute(options.out)
    from asofml.jobs.build_features import build
    from asofml.jobs.ingest_sources import ingest
    from asofml.jobs.split_labels import split
    from asofml.jobs.submit import reported
    from asofml.runs.export import export, require_free
    from asofml.runs.records import Featured
    from asofml.sql.columns import PREDICT_AT, TARGET, cols

    require_free(started.storage, out)
    with reported(started):
        plan = ingest(started).plan
        rows = split(started, training=False).rows("all")
        build(started)
    task, table = started.task, started.rows(Featured)
    keys = [
        name
        for group in task.features
        if task.features[group].source
        for name in plan.group_inputs[group]
        if name in plan.label_columns
    ]
    names = [
        *task.labels.identity,
        *keys,
        *(name for name in (PREDICT_AT, TARGET) if name in table.columns),
        *task.feature_names,
    ]
    with started.session():
        export(
            started.storage,
            table.select(*cols(names)),
            out,
            json.dumps({"cutoff": started.cutoff.isoformat(), "rows": rows}),
        )
    started.finish()
    print(f"{rows:,} rows with {len(task.feature_names):,} features are in {out}")


def score(options: Namespace) -> None:
    task = load_task(options.task)
    rows = absolute(options.rows) if options.rows else moment(options.at, task.timezone, "--at")
    cutoff = cutoff_from(options.cutoff, task.timezone)
    if not isinstance(rows, str):
        cutoff = min(cutoff, rows)
    spark_for(task, "asofml.jobs.score_batch")
    from asofml.jobs import score_batch

    result = score_batch.score(task, rows, absolute(options.out), cutoff, options.model)
    print(f"{result.rows:,} rows scored by version {result.version} are in {result.out}")
