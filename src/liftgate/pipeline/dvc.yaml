# Everything here is a pure function of data, params and code, so `dvc repro` never moves the champion.
# `liftgate run` runs this same graph as Prefect tasks, then gates and promotes.
# You may add stages, which it runs too. It keeps its own stages' params and paths in artifacts/ up to date.
stages:
  inputs:
    desc: Links to the data, the code and the params, so that DVC sees them change wherever they lie.
    cmd: liftgate stage inputs
    outs:
      - artifacts/inputs/data: {cache: false}
      - artifacts/inputs/code: {cache: false}
      - artifacts/inputs/params: {cache: false}

  snapshot:
    desc: A copy of the data, which DVC keeps for reruns, and each file's day and order of arrival.
    cmd: liftgate stage snapshot
    deps: [artifacts/inputs/code, artifacts/inputs/data]
    params: [data]
    outs:
      - artifacts/snapshot
      - artifacts/written.json
      - exports.json: {cache: false, persist: true} # read, then added to; commit it to git

  ingest:
    desc: The typed table, within the outcome and training windows.
    cmd: liftgate stage ingest
    deps: [artifacts/inputs/code, artifacts/snapshot, artifacts/written.json]
    params: [data, holdout.key, checks.expectations, report.by, targeting, gate.incumbent]
    outs: [artifacts/table]

  validate:
    desc: The Great Expectations suite.
    cmd: liftgate stage validate
    deps: [artifacts/inputs/code, artifacts/table]
    params: [data, holdout, checks]
    outs: [artifacts/validate]

  assumptions:
    desc: Leakage, SUTVA, positivity by segment, and the assignment.
    cmd: liftgate stage assumptions
    deps: [artifacts/inputs/code, artifacts/snapshot, artifacts/table, artifacts/validate]
    params: [data, holdout, checks]
    outs: [artifacts/assumptions, artifacts/quarantine]

  propensity:
    cmd: liftgate stage propensity
    deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine]
    params: [seed, data, holdout, propensity]
    outs: [artifacts/propensity]

  overlap:
    desc: Positivity by propensity, and balance after weighting.
    cmd: liftgate stage overlap
    deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine, artifacts/propensity]
    params: [data, holdout, checks]
    outs: [artifacts/overlap]

  outcomes:
    desc: The cross-fitted outcome models that all learners share.
    cmd: liftgate stage outcomes
    deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine, artifacts/propensity, artifacts/overlap]
    params: [seed, data, holdout, outcomes]
    outs: [artifacts/outcomes]

  train:
    foreach: [s, t, x, r, dr]
    do:
      cmd: liftgate stage train@${item}
      deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine, artifacts/propensity, artifacts/outcomes]
      params: [seed, data, holdout, "learners.${item}"]
      outs: ["artifacts/learners/${item}"]

  stack:
    desc: The blend of the learners, which is the challenger. It is fitted on all rows.
    cmd: liftgate stage stack
    deps:
      - artifacts/inputs/code
      - artifacts/table
      - artifacts/quarantine
      - artifacts/propensity
      - artifacts/outcomes
      - artifacts/learners
    params: [seed, data, holdout, propensity, outcomes, learners, stack]
    outs: [artifacts/model]

  twin:
    desc: The same model, fitted outside the holdout so that it can be judged there.
    cmd: liftgate stage twin
    deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine, artifacts/overlap]
    params: [seed, data, holdout, propensity, outcomes, learners, stack]
    outs: [artifacts/twin]

  evaluate:
    desc: Effects on all rows, and each of the twin's learners on the holdout.
    cmd: liftgate stage evaluate
    deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine, artifacts/model, artifacts/twin]
    params: [seed, data, holdout, targeting, report]
    outs: [artifacts/evaluation]
    metrics: [artifacts/metrics.json]
    plots:
      - artifacts/curves.csv: {x: share, y: stack, title: Uplift curve on the holdout}

  proof:
    desc: Whether targeting pays. Unless the holdout settles it, further fits make every row evidence.
    cmd: liftgate stage proof
    deps: [artifacts/inputs/code, artifacts/table, artifacts/quarantine, artifacts/evaluation]
    params: [seed, data, holdout, propensity, outcomes, learners, stack, targeting]
    outs: [artifacts/proof.json]
