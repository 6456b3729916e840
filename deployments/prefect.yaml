# For teams that deploy with Prefect's own command. `assay deploy` makes the same two deployments from the eval file.
#
#   ASSAY_EVAL=/evals/eval.yaml ASSAY_STORE=s3://assay/results prefect deploy --all --prefect-file prefect.yaml
#
# ASSAY_EVAL is the file's path on the workers. Nothing is pulled: they have assay installed, and the eval's folder.
name: assay
pull: []

definitions:
  shared: &shared
    name: eval
    tags: [assay]
    concurrency_limit: 1
    work_pool:
      name: assay
    parameters:
      request:
        eval: "{{ $ASSAY_EVAL }}"
        store: "{{ $ASSAY_STORE }}"
        # What Prefect calls each run.
        name: eval

deployments:
  - <<: *shared
    entrypoint: assay.flows.monitor.monitor
    # Keep this equal to monitor.cron and monitor.timezone in the eval, by which a missed run is noticed.
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC

  - <<: *shared
    entrypoint: assay.flows.evaluate.evaluate
