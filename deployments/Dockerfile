# assay with its Prefect, for the server and the worker alike. Build it from the repository's root:
#   docker build -f deployments/Dockerfile -t assay .
FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
COPY flows flows
COPY tasks tasks
COPY configs/helpdesk configs/helpdesk
RUN python -m venv /opt/assay && /opt/assay/bin/pip install --no-cache-dir .

FROM python:3.14-slim
COPY --from=build /opt/assay /opt/assay
RUN useradd --create-home --uid 1000 assay
USER 1000
WORKDIR /home/assay
ENV PATH=/opt/assay/bin:$PATH \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/assay/ui
CMD ["assay", "--help"]
