"""Fits XGBoost's Spark estimators, sized from the rows.

Rows that one worker can hold are boosted in one ordinary task, into the same model. The estimator's own fit would
wait a second at each of three barriers, and convert the vectors one at a time.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import SparseVector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

# XGBoost's result depends on its number of workers, so small data gets one on any machine.
_VALUES_PER_WORKER = 30_000_000


def boost(estimator: Any, rows: DataFrame, workers: int) -> Any:
    """`rows` has the vector, the label and any weight, in that order. With 0 `workers`, their size decides."""
    vector = rows.head(1)[0][0]
    is_sparse = isinstance(vector, SparseVector)
    workers = workers or math.ceil(rows.count() * len(vector.values if is_sparse else vector) / _VALUES_PER_WORKER)
    # More workers than task slots would wait for ever.
    workers = max(1, min(workers, rows.sparkSession.sparkContext.defaultParallelism))
    estimator.setParams(num_workers=workers, **{"enable_sparse_data_optim": True, "missing": 0.0} if is_sparse else {})
    if workers > 1:
        return estimator.fit(rows)
    settings = estimator._gen_xgb_params_dict(gen_xgb_sklearn_estimator_param=True)
    learner = estimator._xgb_cls()(**{name: value for name, value in settings.items() if value is not None})
    unwrapped = rows.select(F.unwrap_udt(rows.columns[0]).alias("vector"), *rows.columns[1:]).coalesce(1)
    train = partial(_train, learner=learner, width=len(vector), dense=not is_sparse)
    learner.load_model(bytearray(unwrapped.mapInArrow(train, "model binary").collect()[0][0]))
    return estimator._copyValues(estimator._pyspark_model_cls()(learner)._resetUid(estimator.uid))


def _train(batches: Iterable[pa.RecordBatch], learner: Any, width: int, dense: bool) -> Iterator[pa.RecordBatch]:
    parts, goals = [], []
    for batch in batches:
        part = _matrix(batch["vector"], width)
        parts.append(part.toarray() if dense else part)
        goals.append(np.stack(batch.columns[1:]))
    label, *weight = np.hstack(goals)
    learner.set_params(n_jobs=1)
    learner.fit((np.vstack if dense else sparse.vstack)(parts), label, sample_weight=weight[0] if weight else None)
    yield pa.record_batch({"model": [bytes(learner.get_booster().save_raw())]})


def _matrix(vectors: pa.StructArray, width: int) -> sparse.csr_matrix:
    """Spark keeps each vector in whichever form is smaller. Type 0 is the sparse one, which lists its positions."""
    lengths = np.asarray(vectors.field("values").value_lengths())
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    positions = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    positions[np.repeat(np.asarray(vectors.field("type")) == 0, lengths)] = vectors.field("indices").flatten()
    values = np.asarray(vectors.field("values").flatten(), np.float32)
    return sparse.csr_matrix((values, positions, bounds), shape=(len(vectors), width))
