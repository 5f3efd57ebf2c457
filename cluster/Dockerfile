# One image for the driver and every worker, so that their versions match. From the project's root:
#     docker build -f cluster/Dockerfile -t registry.example.org/adtune:0.4.0 .
# PyTorch's wheel brings its own CUDA libraries: a GPU host needs only NVIDIA's driver and container toolkit.
FROM python:3.12-slim-bookworm

# Triton compiles with gcc, Ray's launcher copies files with rsync over SSH, and KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# Only these paths are copied, so that scans and workspaces beside them never enter the image.
COPY pyproject.toml README.md LICENSE /source/
COPY adtune /source/adtune
COPY search_spaces /source/search_spaces
# boto3 is for the autoscaler of aws.yaml, which runs on the head.
RUN pip install --no-cache-dir "/source[transfer]" boto3

RUN useradd --create-home --uid 1000 adtune
USER 1000
WORKDIR /home/adtune
# Without this file Ray asks cloud metadata addresses where it runs. The launcher replaces it with its own.
RUN echo '{}' > ray_bootstrap_config.yaml

ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL="" \
    MLFLOW_DISABLE_TELEMETRY=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

CMD ["adtune", "--help"]
