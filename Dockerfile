ARG BASE=python:3.11-slim-bookworm

# hadolint ignore=DL3006
FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY training training
COPY models/pathogen-a models/pathogen-a
RUN python3 -m venv /opt/sevscore \
    && /opt/sevscore/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM build AS build-train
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
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s \
    CMD ["python3", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8000, timeout=2); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
CMD ["serve"]
