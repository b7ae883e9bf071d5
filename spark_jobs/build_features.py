"""Stage 3: point-in-time features for every label row."""

from asofml.features import reuse
from asofml.features.engine import Engine
from asofml.gates.features import check_features
from asofml.gates.suspects import check_suspects
from asofml.jobs.submit import submit_stage
from asofml.runs.records import Featured, Ingested, Labelled
from asofml.runs.run import Run
from asofml.sources.snapshots import open_snapshots, release_tables
from asofml.sql.columns import SIDE, TARGET


def build(run: Run, *, own_labels: bool = True) -> Featured:
    """Rows that are not the task's `own_labels` may lie after the cutoff, so their features are never shared."""
    with run.stage(Featured) as stage:
        task, ingested, labels, snapshots = run.task, run.result(Ingested), run.rows(Labelled), open_snapshots(run)
        engine, definitions = Engine(task, ingested.plan, snapshots), reuse.definitions(task, ingested, labels)
        donor = reuse.best_donor(run, definitions) if own_labels else None
        table = stage.write(reuse.build_with(engine, labels, donor) if donor else engine.build(labels))
        groups, replayed = check_features(stage, snapshots, labels, table, must_match=own_labels)
        suspects = check_suspects(stage, table) if {SIDE, TARGET} <= set(table.columns) else []
        reused = donor.groups if donor else []
        groups = {name: each.model_copy(update={"reused": name in reused}) for name, each in groups.items()}
        result = Featured(definitions=definitions, groups=groups, replayed=replayed, suspects=suspects)
        stage.publish(
            result, f"{len(task.feature_names):,} features" + (f", reusing {', '.join(reused)}" if reused else "")
        )
        if own_labels:
            reuse.offer(run, stage.path("rows"), definitions)
    release_tables(run)
    return result


if __name__ == "__main__":
    submit_stage(lambda run, _: build(run))
