FROM python:3.12-slim-bookworm
RUN pip install --no-cache-dir "mlflow[auth]>=3.19,<4" psycopg2-binary
RUN useradd --create-home --uid 1000 mlflow && install --directory --owner mlflow /artifacts
COPY serve.sh /usr/local/bin/
USER 1000
CMD ["bash", "/usr/local/bin/serve.sh"]
