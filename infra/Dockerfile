# From the top of the checkout: docker build --file infra/Dockerfile --tag cxr-ray .
# PyPI's torch carries CUDA, so one image serves CPU and GPU nodes.
FROM python:3.11-slim-bookworm

# DVC needs git, and KubeRay's health probes need wget.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git wget \
 && rm -rf /var/lib/apt/lists/*

COPY . /opt/cxr-ray
RUN pip install --no-cache-dir --constraint /opt/cxr-ray/constraints.txt /opt/cxr-ray "ray[default]"

ARG UID=1000
RUN useradd --create-home --uid "$UID" ray && install --directory --owner ray /project
USER ray
# Without this file Ray asks cloud metadata addresses who hosts it.
RUN echo '{}' > /home/ray/ray_bootstrap_config.yaml
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    DVC_NO_ANALYTICS=1
WORKDIR /project
