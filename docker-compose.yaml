# webfunnel on Airflow with Celery workers. docs/scaling.md describes it.
#
#   python3 deploy/new_env.py      # once: writes .env with generated secrets; then set GOOGLE_KEY_FILE in it
#   docker compose up --build --detach
#
# On sample data, with volumes of its own:
#
#   docker compose --env-file .env --env-file deploy/demo.env up --build

name: webfunnel

x-environment: &environment
  AIRFLOW__API__BASE_URL: ${AIRFLOW_URL:-http://localhost:${AIRFLOW_PORT:-8080}}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run python3 deploy/new_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run python3 deploy/new_env.py}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run python3 deploy/new_env.py}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_SLOTS:-8}
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: ${START_PAUSED:-true}
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run python3 deploy/new_env.py}
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${METADATA_PASSWORD:?run python3 deploy/new_env.py}@metadata:5432/airflow
  AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT: '{"conn_type": "google_cloud_platform", "extra": {"key_path": "/run/secrets/google-key.json"}}'
  AIRFLOW_CONN_SMTP_DEFAULT: ${DEMO_SMTP:-${SMTP_CONNECTION:-}}
  AIRFLOW_CONN_WAREHOUSE: ${DEMO_WAREHOUSE:-${WAREHOUSE_URL:-postgresql://webfunnel:${WAREHOUSE_PASSWORD:?run python3 deploy/new_env.py}@warehouse:5432/warehouse}}
  GA4_EMULATOR_HOST: ${DEMO_GA4_HOST:-}
  GOOGLE_ADS_EMULATOR_HOST: ${DEMO_ADS_HOST:-}
  WEBFUNNEL_CONFIG: ${DEMO_SETTINGS:-/opt/airflow/include/webfunnel.yaml}

x-mounts:
  # The directory, not the file: an editor that replaces a mounted file leaves the old one in the container.
  - &settings ./include:/opt/airflow/include:ro
  # Shared, so the API server reads task logs itself and no component needs a log server.
  - &logs logs:/opt/airflow/logs
  # For an export whose source and store are directories. Every worker must see the same ones.
  - &data data:/opt/airflow/data
  - &google-key
    type: bind
    source: ${GOOGLE_KEY_FILE:?set it in .env to the path of a service account's JSON key}
    target: /run/secrets/google-key.json
    read_only: true
    bind: {create_host_path: false}

x-service: &service
  restart: unless-stopped
  logging: {driver: local}  # this driver rotates its logs

# Airflow's checks each start a Python interpreter, so they run less often.
x-slow-check: &slow-check {interval: 60s, timeout: 45s, retries: 3, start_period: 180s}
x-fast-check: &fast-check {interval: 10s, timeout: 5s, retries: 5, start_period: 180s}

x-airflow: &airflow
  <<: *service
  build: {context: ., dockerfile: deploy/Dockerfile, target: airflow}
  user: ${AIRFLOW_UID:-50000}:0
  environment: *environment
  volumes: [*settings, *logs, *data, *google-key]
  depends_on:
    # A pending task fails if it cannot reach the API server.
    api-server: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  metadata:
    <<: *service
    image: postgres:18
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${METADATA_PASSWORD:?run python3 deploy/new_env.py}
    volumes: [metadata:/var/lib/postgresql]
    healthcheck:
      <<: *fast-check
      # Over TCP, because the server that first creates the database listens on the socket too.
      test: [CMD, pg_isready, --host=127.0.0.1]

  warehouse:
    <<: *service
    image: postgres:18
    environment:
      POSTGRES_DB: warehouse
      POSTGRES_USER: webfunnel
      POSTGRES_PASSWORD: ${WAREHOUSE_PASSWORD:?run python3 deploy/new_env.py}
    shm_size: 256mb
    ports: ["127.0.0.1:${WAREHOUSE_PORT:-5432}:5432"]
    volumes: [warehouse:/var/lib/postgresql]
    healthcheck:
      <<: *fast-check
      test: [CMD, pg_isready, --host=127.0.0.1]

  redis:
    <<: *service
    image: redis:8
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?run python3 deploy/new_env.py}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run python3 deploy/new_env.py}
    volumes: [redis:/data]
    healthcheck:
      <<: *fast-check
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  init:
    <<: *airflow
    restart: "no"
    command:
      - bash
      - -c
      - >-
        airflow db migrate && airflow users create --username admin --password "$$ADMIN_PASSWORD"
        --role Admin --firstname Airflow --lastname Admin --email admin@example.com
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run python3 deploy/new_env.py}
    volumes: [*logs]
    depends_on:
      metadata: {condition: service_healthy}

  # It also serves the Funnels page, which reads the settings and the warehouse, and validates filters with GA.
  api-server:
    <<: *airflow
    command: [api-server]
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    depends_on:
      init: {condition: service_completed_successfully}
      warehouse: {condition: service_healthy}
      sandbox: {condition: service_healthy, required: false}
    healthcheck:
      <<: *fast-check
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/monitor/health"]

  scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]
    volumes: [*settings, *logs]
    healthcheck:
      <<: *slow-check
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: [dag-processor]
    volumes: [*settings, *logs, *data]
    healthcheck:
      <<: *slow-check
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  # It runs the export's Pub/Sub watcher, with the Google key.
  triggerer:
    <<: *airflow
    command: [triggerer, --skip-serve-logs]
    healthcheck:
      <<: *slow-check
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

  worker:
    <<: *airflow
    command: [celery, worker, --skip-serve-logs]
    environment:
      <<: *environment
      # So that webfunnel's plugin imports Google's client once, rather than each task.
      AIRFLOW__CORE__LAZY_LOAD_PLUGINS: "False"
      # So that a stop reaches the worker alone, which then lets its tasks finish.
      DUMB_INIT_SETSID: "0"
    stop_grace_period: 5m
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *slow-check
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --timeout 10 -d "celery@$$(hostname)"

  sandbox:
    <<: *airflow
    profiles: [demo]
    build: {context: ., dockerfile: deploy/Dockerfile, target: sandbox}
    command: [python, -m, sandbox.serve, --bind, 0.0.0.0]  # the project's network; no port is published
    volumes: [*data]
    depends_on:
      init: {condition: service_completed_successfully}
      warehouse: {condition: service_healthy}
    healthcheck:
      <<: *fast-check
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/50052"]  # the port that opens last

  inbox:
    <<: *service
    profiles: [demo]
    image: axllent/mailpit:v1.30
    environment:
      MP_DISABLE_VERSION_CHECK: "true"
    ports: ["127.0.0.1:${INBOX_PORT:-8025}:8025"]
    healthcheck:
      <<: *fast-check
      test: [CMD, /mailpit, readyz]

volumes:
  data:
  logs:
  metadata:
  redis:
  warehouse:
