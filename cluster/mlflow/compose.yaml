# A shared MLflow server on PostgreSQL. Put three long random values in a file named .env beside this one:
#     DATABASE_PASSWORD=...
#     ADMIN_PASSWORD=...
#     SECRET_KEY=...
# and run `docker compose up --detach`. The port is published on loopback only: reach it through an SSH
# tunnel or a TLS proxy, since passwords travel with every request.
name: adtune-mlflow

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 12

  mlflow:
    build: .
    restart: unless-stopped
    depends_on:
      database: {condition: service_healthy}
    environment:
      DATABASE_URI: postgresql+psycopg2://mlflow@database/mlflow
      PGPASSWORD: ${DATABASE_PASSWORD:?set it in .env}
      ARTIFACTS: /artifacts
      MLFLOW_AUTH_ADMIN_PASSWORD: ${ADMIN_PASSWORD:?set it in .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${SECRET_KEY:?set it in .env}
      # Behind a proxy, set both in .env: mlflow.example.org and https://mlflow.example.org.
      MLFLOW_SERVER_ALLOWED_HOSTS: ${ALLOWED_HOSTS:-}
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: ${ALLOWED_ORIGINS:-}
      # All interfaces of the container; `ports` decides what the host exposes.
      MLFLOW_HOST: 0.0.0.0
    ports: ["127.0.0.1:5000:5000"]
    volumes: [artifacts:/artifacts]

volumes:
  database:
  artifacts:
