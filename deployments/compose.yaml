# Prefect on PostgreSQL, a worker, and SeaweedFS as the S3 store, on one machine.
# docs/reference/monitoring.md says how far this was checked.
#
# Put EVALS (the folder of your evals) and three passwords of letters and digits in .env beside this file:
# POSTGRES_PASSWORD, PREFECT_PASSWORD, S3_PASSWORD. The variables that your evals name go in worker.env.
#
#   docker compose up --build --detach
#   docker compose exec worker assay deploy /evals/eval.yaml
name: assay

x-assay: &assay
  build:
    context: ..
    dockerfile: deployments/Dockerfile
  restart: unless-stopped
  init: true

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: assay
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set it in .env}
  AWS_DEFAULT_REGION: us-east-1

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 3s
      retries: 20

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [mini, -dir=/data, -admin.ui=false, -webdav=false, -s3.port.iceberg=0, -master.telemetry=false]
    # With these set, it serves only requests that are signed with them.
    environment:
      AWS_ACCESS_KEY_ID: assay
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set it in .env}
    volumes:
      - seaweedfs:/data

  bucket:
    <<: *assay
    restart: on-failure
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('assay', exist_ok=True)"]
    environment: *s3
    depends_on: [s3]

  prefect:
    <<: *assay
    command: [prefect, server, start, --host, 0.0.0.0, --analytics-off]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: assay:${PREFECT_PASSWORD:?set it in .env}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    ports:
      - 127.0.0.1:4200:4200
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *assay
    command: [prefect, worker, start, --pool, assay, --type, process, --install-policy, never]
    env_file:
      - {path: worker.env, required: false}
    environment:
      <<: *s3
      ASSAY_STORE: s3://assay/results
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: assay:${PREFECT_PASSWORD}
    volumes:
      - ${EVALS:?set it in .env}:/evals:ro
    depends_on:
      prefect: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

volumes:
  postgres:
  seaweedfs:
