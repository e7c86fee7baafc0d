ARG BASE=python:3.11-slim-bookworm

# hadolint ignore=DL3006
FROM ${BASE} AS build
# These tell pip where else to look, such as for torch's CPU build.
ARG PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY training training
COPY models/pathogen-a models/pathogen-a
RUN python3 -m venv /opt/sevscore \
    && /opt/sevscore/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM build AS build-train
ARG PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX
RUN /opt/sevscore/bin/pip install --no-cache-dir --constraint constraints.txt ".[train]"

# hadolint ignore=DL3006
FROM ${BASE} AS runtime
ENV PATH=/opt/sevscore/bin:$PATH HOME=/tmp ORT_DISABLE_TELEMETRY=1 PYTHONUNBUFFERED=1
ENTRYPOINT ["sevscore"]

FROM runtime AS train
# LightGBM needs OpenMP.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY --from=build-train /opt/sevscore /opt/sevscore
WORKDIR /project
USER 10001:10001
CMD ["--help"]

FROM runtime AS serve
COPY --from=build /opt/sevscore /opt/sevscore
USER 10001:10001
ENV SEVSCORE_HOST=0.0.0.0
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["python3", "-m", "sevscore.cli.health"]
CMD ["serve"]
