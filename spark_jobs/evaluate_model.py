"""Stage 5: predictions and metrics on the test rows, and the report."""

from asofml.evaluation.assessment import assess
from asofml.evaluation.scoring import with_vectors
from asofml.gates.predictions import check_predictions
from asofml.jobs.submit import submit_stage
from asofml.report.page import write_report
from asofml.runs.frames import held
from asofml.runs.pipelines import load_pipeline
from asofml.runs.records import Evaluated, Featured, Fitted, Ingested, Labelled
from asofml.runs.run import Run
from asofml.sql.columns import OUTPUTS, PREDICT_AT, ROW, SIDE, TARGET, col, cols


def evaluate(run: Run) -> Evaluated:
    with run.stage(Evaluated) as stage:
        task, labelled, table = run.task, run.result(Labelled), run.rows(Featured)
        train, test = (table.where(col(SIDE) == side) for side in ("train", "test"))
        model = load_pipeline(run.storage, run.output(Fitted, "model"))
        clusters = task.modelling.task == "clustering"
        with held(with_vectors(model, test) if clusters else model.transform(test)) as predicted:
            shown = [*(task.labels.identity or run.result(Ingested).plan.label_columns), *task.slices]
            added = [name for name in (PREDICT_AT, TARGET, *OUTPUTS, ROW) if name in predicted.columns]
            check_predictions(stage, stage.write(predicted.select(*cols([*shown, *added]))), labelled.rows("test"))
            result = assess(task, labelled, predicted, train, test)
        metric = task.modelling.main_metric
        said = {metric: result.metrics[metric], "baseline": result.baseline.get(metric)}
        scores = ", ".join(f"{name} {value:.4f}" for name, value in said.items() if value is not None)
        stage.publish(result, scores or f"{metric} is undefined")
    write_report(run)
    return result


if __name__ == "__main__":
    submit_stage(lambda run, _: evaluate(run))
