"""What a careful engineer would write without asofml: the same features, a stock CrossValidator, MLflow logging.

It has no gates, report or promotion rule. Run it in a project's folder as `python -m benchmarks.by_hand KIND`.
"""

import sys

import mlflow
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import Imputer, OneHotEncoder, StandardScaler, StringIndexer, VectorAssembler
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from xgboost.spark import SparkXGBClassifier

HOUR = 3600


def flat(spark: SparkSession) -> tuple[DataFrame, DataFrame]:
    rows = spark.read.parquet("rows.parquet").withColumn("label", F.col("y").cast("double"))
    is_test = F.pmod(F.xxhash64("id"), F.lit(5)) == 0
    return rows.where(~is_test).drop("id", "y"), rows.where(is_test).drop("id", "y")


def flights(spark: SparkSession) -> tuple[DataFrame, DataFrame]:
    """Flights become known out of order, so the windows need a join."""

    def read(name: str) -> DataFrame:
        return spark.read.csv(f"data/{name}.csv", header=True, inferSchema=True, nullValue="NA")

    rows = read("flights").selectExpr("*", "unix_seconds(time_hour) + minute * 60 as at")
    rows = (
        rows.selectExpr("*", "at + (dep_delay + air_time + 30) * 60 as known", "at - 3600 as t")
        .where("known is not null")
        .cache()
    )
    events = rows.select("origin", "at", "known", "dep_delay")
    moments = rows.select("origin", "t").distinct()
    # The last day is joined row by row. Everything older has landed, so it comes from a running window.
    recent = moments.withColumn("day", F.explode(F.array(F.floor(F.col("t") / 86400), F.floor(F.col("t") / 86400) - 1)))
    recent = recent.join(events.withColumn("day", F.floor(F.col("at") / 86400)), ["origin", "day"]).where(
        "at < t and known < t and at >= t - 86400"
    )
    aggregates = {"count": F.count, "sum": F.sum, "max": F.max}
    recent = recent.groupBy("origin", "t").agg(
        *(
            each(F.when(F.col("at") >= F.col("t") - hours * HOUR, F.col("dep_delay"))).alias(f"{name}{hours}")
            for name, each in aggregates.items()
            for hours in (6, 24)
        )
    )
    both = events.selectExpr("origin", "at as t", "dep_delay").unionByName(moments, allowMissingColumns=True)
    older = Window.partitionBy("origin").orderBy("t").rangeBetween(-720 * HOUR, -24 * HOUR - 1)
    month = both.select(
        "origin",
        "t",
        F.col("dep_delay").isNull().alias("wanted"),
        *(each("dep_delay").over(older).alias(name) for name, each in aggregates.items()),
    )
    windows = (
        month.where("wanted").join(recent, ["origin", "t"], "left").fillna(0, ["count6", "count24", "sum", "sum24"])
    )
    windows = windows.selectExpr(
        *(
            "origin",
            "t",
            "count6",
            "count24",
            "max6",
            "max24",
            "try_divide(sum6, count6) as mean6",
            "try_divide(sum24, count24) as mean24",
        ),
        *(
            "count + count24 as count720",
            "try_divide(sum + sum24, count + count24) as mean720",
            "greatest(max, max24) as max720",
        ),
    )
    weather = read("weather").selectExpr(
        "origin",
        "unix_seconds(time_hour) + 3600 as t",
        "struct(unix_seconds(time_hour) as seen, temp, wind_speed, visib) as w",
    )
    so_far = Window.partitionBy("origin").orderBy("t", F.col("w").isNull()).rowsBetween(Window.unboundedPreceding, 0)
    weather = (
        weather.unionByName(moments, allowMissingColumns=True)
        .withColumn("newest", F.last("w", True).over(so_far))
        .where("w is null")
    )
    weather = weather.selectExpr(
        "origin",
        "t",
        *(
            f"if(t - newest.seen <= 6 * 3600, newest.{name}, null) as {name}"
            for name in ("temp", "wind_speed", "visib")
        ),
    )
    table = rows.selectExpr(
        "carrier",
        "origin",
        "dest",
        "distance",
        "hour(timestamp_seconds(at)) as hour",
        "tailnum",
        "t",
        "double(arr_delay > 15) as label",
    )
    table = table.join(windows, ["origin", "t"], "left").join(weather, ["origin", "t"], "left")
    table = (
        table.join(F.broadcast(read("planes").select("tailnum", "seats", "year")), "tailnum", "left")
        .drop("tailnum")
        .localCheckpoint()
    )
    start = table.agg(F.max("t")).first()[0] - 720 * HOUR
    return table.where(F.col("t") + 12 * HOUR <= start), table.where(F.col("t") > start)


class Forward(CrossValidator):
    def _kFold(self, dataset: DataFrame) -> list[tuple[DataFrame, DataFrame]]:  # noqa: N802
        cuts = [*dataset.approxQuantile("t", [0.25, 0.5, 0.75], 0.001), float("inf")]
        return [
            (
                dataset.where(F.col("t") + 12 * HOUR <= cuts[at]),
                dataset.where((F.col("t") >= cuts[at]) & (F.col("t") < cuts[at + 1])),
            )
            for at in range(3)
        ]


def main(kind: str) -> None:
    settings = {"spark.ui.enabled": "false", "spark.driver.memory": "4g", "spark.sql.shuffle.partitions": "4"}
    settings |= {
        "spark.driver.host": "127.0.0.1",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.window.segmentTree.enabled": "true",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    train, test = {"flat": flat, "flights": flights}[kind](spark)
    words = [name for name, type_ in train.dtypes if type_ == "string"]
    numbers = [name for name in train.columns if name not in (*words, "label", "t")]
    flags = {f"{name}_missing": F.col(name).isNull().cast("double") for name in numbers}
    train, test = (
        each.withColumns(flags | {name: F.col(name).cast("double") for name in numbers}) for each in (train, test)
    )
    filled, indices, vectors = (
        [f"{name}_{step}" for name in names] for step, names in (("f", numbers), ("i", words), ("v", words))
    )
    prepare = [
        Imputer(strategy="median", inputCols=numbers, outputCols=filled),
        VectorAssembler(inputCols=filled, outputCol="numbers"),
        StandardScaler(inputCol="numbers", outputCol="scaled", withMean=True),
        StringIndexer(inputCols=words, outputCols=indices, handleInvalid="keep"),
        OneHotEncoder(inputCols=indices, outputCols=vectors),
        VectorAssembler(inputCols=["scaled", *flags, *vectors], outputCol="features"),
    ]
    learners = [LogisticRegression(regParam=each) for each in (0.01, 0.1)]
    learners += [
        SparkXGBClassifier(max_depth=each, learning_rate=0.1, enable_sparse_data_optim=True, missing=0.0)
        for each in (4, 6)
    ]
    pipeline, auc = Pipeline(stages=[]), BinaryClassificationEvaluator()
    grid = [{pipeline.stages: [*prepare, learner]} for learner in learners]
    search = (Forward if kind == "flights" else CrossValidator)(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=auc, numFolds=3, parallelism=2
    )
    model = search.fit(train.cache()).bestModel
    mlflow.set_tracking_uri("sqlite:///by_hand.db")
    with mlflow.start_run():
        mlflow.log_metric("auc", score := auc.evaluate(model.transform(test)))
        mlflow.spark.log_model(model, artifact_path="model", pip_requirements=["pyspark"], registered_model_name=kind)
    print(score)


if __name__ == "__main__":
    main(sys.argv[1])
