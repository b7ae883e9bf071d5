"""Stage 4: the search over candidates, and the best of them fitted on all training rows."""

from functools import partial

from asofml.evaluation.scoring import main_scores
from asofml.gates.split import check_folds
from asofml.gates.statistics import check_statistics
from asofml.jobs.submit import submit_stage
from asofml.runs.frames import held
from asofml.runs.pipelines import load_pipeline, save_pipeline
from asofml.runs.records import Featured, Fitted, Labelled
from asofml.runs.run import Run
from asofml.sql.columns import SIDE, col
from asofml.training import inspection
from asofml.training.search import PurgedCrossValidator, in_fixed_order


def fit(run: Run) -> Fitted:
    with run.stage(Fitted) as stage:
        task, labelled, table = run.task, run.result(Labelled), run.rows(Featured)
        scorer = partial(main_scores, task.modelling, labelled.classes)
        search = PurgedCrossValidator(task, labelled.classes, labelled.fold_starts, scorer, task.modelling.grid)
        with held(in_fixed_order(table.where(col(SIDE) == "train"), labelled.rows("train"))) as train:
            check_folds(stage, search._kFold(train))
            model = search.best_pipeline(train)
            save_pipeline(model, stage.path("model"))
            saved = load_pipeline(run.storage, stage.path("model"))
            statistics, rows = check_statistics(stage, saved, table, inspection.training_encodings(model))
            weight_kind, weights = inspection.weights(model)
        result = Fitted(
            folds=search.folds,
            trials=search.trials,
            chosen=search.chosen,
            treatments={each.feature: each.treatment for each in inspection.treated(model)},
            weights=weights,
            weight_kind=weight_kind,
            clusters=inspection.clusters(model),
            statistics=statistics,
            rows_fingerprint=rows,
        )
        stage.publish(result, f"chose {search.chosen} among {len(search.trials)}")
    return result


if __name__ == "__main__":
    submit_stage(lambda run, _: fit(run))
