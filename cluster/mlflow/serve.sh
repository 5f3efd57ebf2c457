#!/bin/bash
# A shared MLflow server with sign-in. It takes its settings from the environment, as compose.yaml sets it:
#   DATABASE_URI                    such as postgresql+psycopg2://mlflow@database/mlflow, with PGPASSWORD
#   ARTIFACTS                       a folder for reports and models
#   MLFLOW_AUTH_ADMIN_PASSWORD      for the user "admin", read on the first start
#   MLFLOW_FLASK_SERVER_SECRET_KEY  any long random text
#   MLFLOW_HOST, MLFLOW_PORT, MLFLOW_WORKERS, MLFLOW_SERVER_ALLOWED_HOSTS    optional
set -euo pipefail
: "${DATABASE_URI:?}" "${ARTIFACTS:?}" "${MLFLOW_AUTH_ADMIN_PASSWORD:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}"

export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
export MLFLOW_SERVER_ALLOWED_HOSTS=${MLFLOW_SERVER_ALLOWED_HOSTS:-localhost:*,127.0.0.1:*}

# Every signed-in user may add runs to the group's experiment. Passwords are slow to check on purpose,
# so a checked one is remembered for a minute.
MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
export MLFLOW_AUTH_CONFIG_PATH
cat >"$MLFLOW_AUTH_CONFIG_PATH" <<SETTINGS
[mlflow]
database_uri = ${DATABASE_URI//%/%%}
admin_username = admin
default_permission = EDIT
auth_cache_ttl_seconds = 60
SETTINGS

exec mlflow server --app-name basic-auth --host "${MLFLOW_HOST:-127.0.0.1}" \
    --backend-store-uri "$DATABASE_URI" --artifacts-destination "$ARTIFACTS"
