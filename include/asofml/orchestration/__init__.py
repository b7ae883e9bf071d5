"""Task files as Airflow DAGs. Parsing one imports no pyspark, MLflow or Great Expectations."""
