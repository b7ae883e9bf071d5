#!/usr/bin/env bash
# Starts one service of docker-compose.yaml, or checks its health. Addresses come from the environment,
# so the same commands also run as plain processes. Passwords stay out of every argument list.
set -euo pipefail

export PGPASSWORD="$DATABASE_PASSWORD"
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="" MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
export ASOFML_POOL=asofml
export AIRFLOW_HOME="$STATE/airflow"
export AIRFLOW_CONN_SPARK_DEFAULT="{\"conn_type\": \"spark\", \"host\": \"$SPARK_MASTER\"}"
export AIRFLOW__DATABASE__SQL_ALCHEMY_CONN="postgresql+psycopg2://asofml@$DATABASE/airflow"
export AIRFLOW__CORE__LOAD_EXAMPLES=False
export AIRFLOW__CORE__PARALLELISM=4
export AIRFLOW__CORE__EXECUTION_API_SERVER_URL="$AIRFLOW_URL/execution/"
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS=admin:admin
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE="$AIRFLOW_HOME/passwords.json"

master="${SPARK_MASTER#spark://}"
master_page="${SPARK_MASTER_PAGE:-8090}"
worker_page="${SPARK_WORKER_PAGE:-8091}"
mlflow_port="${MLFLOW_TRACKING_URI##*:}"
airflow_port="${AIRFLOW_URL##*:}"

answers() { exec curl --fail --silent --noproxy '*' --output /dev/null "$1"; }

case "$1" in
  mlflow)
    exec mlflow server --host "$LISTEN" --port "$mlflow_port" --workers 1 \
      --allowed-hosts "${MLFLOW_TRACKING_URI#http://},127.0.0.1:$mlflow_port,localhost:$mlflow_port" \
      --backend-store-uri "postgresql+psycopg2://asofml@$DATABASE/mlflow" --artifacts-destination "$STATE/mlflow" ;;
  spark-master)
    # The master would otherwise also accept jobs on an open REST port.
    SPARK_MASTER_OPTS=-Dspark.master.rest.enabled=false exec spark-class org.apache.spark.deploy.master.Master \
      --host "${master%:*}" --port "${master##*:}" --webui-port "$master_page" ;;
  spark-worker)
    exec spark-class org.apache.spark.deploy.worker.Worker --webui-port "$worker_page" \
      --work-dir "$(mktemp -d)" "$SPARK_MASTER" ;;
  airflow-init)
    mkdir -p "$AIRFLOW_HOME"
    (umask 077 && python -c 'import json, os; print(json.dumps({"admin": os.environ["AIRFLOW_PASSWORD"]}))' \
      >"$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE")
    airflow db migrate
    exec airflow pools set asofml 1 "Spark jobs at once" ;;
  airflow-api-server) exec airflow api-server --host "$LISTEN" --port "$airflow_port" ;;
  airflow-dag-processor) exec airflow dag-processor ;;
  airflow-scheduler) exec airflow scheduler --skip-serve-logs ;;
  mlflow-health) answers "http://127.0.0.1:$mlflow_port/health" ;;
  spark-master-health) answers "http://${master%:*}:$master_page" ;;
  spark-worker-health) answers "http://${SPARK_LOCAL_IP:-$HOSTNAME}:$worker_page" ;;
  airflow-api-server-health) answers "http://127.0.0.1:$airflow_port/api/v2/monitor/health" ;;
  airflow-dag-processor-health) exec airflow jobs check --job-type DagProcessorJob --local ;;
  airflow-scheduler-health) exec airflow jobs check --job-type SchedulerJob --local ;;
  *) exec "$@" ;;
esac
