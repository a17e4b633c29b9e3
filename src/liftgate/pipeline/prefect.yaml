# For teams with Prefect workers: fill in the folder and the pool, then run `prefect deploy --all`.
# The worker needs liftgate installed, and this project's folder on a disk that lasts between runs.
deployments:
  - name: NAME # no other project on the server may use it
    entrypoint: liftgate.flows.retrain.retrain
    parameters:
      folder: /path/to/this/project
      retry_seconds: [30, 120, 600]
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: default

# The flow is part of the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .
