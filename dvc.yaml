# Settings are in params.yaml. `cxr-ray upgrade` brings this file up to date.
vars:
  - tune: {}

stages:
  # Links to the installed code and to local sources, so that DVC sees them change.
  link:
    cmd: python -m cxr_ray link
    # The whole file, as it writes out the omitted keys at which DVC would stop the later stages.
    deps: [params.yaml]
    outs:
      # Reached by way of the package, so that the stage runs again when that has moved.
      - .cxr-ray/via-package/linked: {cache: false, persist: true}

  code:
    cmd: python -m cxr_ray code
    deps: [.cxr-ray/via-package/linked, .cxr-ray/package]
    outs: [.cxr-ray/code]

  download:
    foreach: ${sources}
    do:
      cmd: python -m cxr_ray download '${key}'
      deps:
        - .cxr-ray/code/download
        - .cxr-ray/sources/${key}
      params:
        - sources.${key}.url
        - sources.${key}.checksum
      outs:
        - data/raw/${key}

  prepare:
    cmd: python -m cxr_ray prepare
    deps: [.cxr-ray/code/prepare, data/raw]
    params: [classes, sources, image, prepare]
    outs: [data/manifest.parquet, data/rejects.csv, data/images]

  split:
    cmd: python -m cxr_ray split
    deps: [.cxr-ray/code/split, data/manifest.parquet]
    params: [split]
    outs:
      - data/split.parquet
      # Each film's place, which lasts from run to run in git.
      - splits: {cache: false, persist: true}

  augment:
    cmd: python -m cxr_ray augment
    deps: [.cxr-ray/code/augment, data/images, data/split.parquet]
    params: [augment]
    outs: [data/augmented]

  tune:
    foreach: ${tune}
    do:
      cmd: python -m cxr_ray tune '${key}'
      deps: [.cxr-ray/code/tune, data/split.parquet, data/augmented]
      params:
        - classes
        - tune.${key}
        - networks.${item.network}
      outs:
        - runs/tune/${key}

  train:
    foreach: ${networks}
    do:
      cmd: python -m cxr_ray train '${key}'
      deps: [.cxr-ray/code/train, data/images, data/split.parquet, data/augmented]
      params:
        - classes
        - networks.${key}
        # A model holds its threshold. A change to these alone trains nothing again.
        - evaluate.operating_metric
        - evaluate.operating_target
      outs:
        - runs/networks/${key}

  baselines:
    cmd: python -m cxr_ray baselines
    deps: [.cxr-ray/code/baselines, data/images, data/split.parquet, runs/networks]
    params:
      [classes, networks, baselines, ensembles, evaluate.operating_metric, evaluate.operating_target]
    outs: [runs/baselines, runs/ensembles]

  audit:
    cmd: python -m cxr_ray audit
    deps: [.cxr-ray/code/audit, data/manifest.parquet, data/images, data/split.parquet]
    params: [classes, split]
    outs: [runs/audit]

  evaluate:
    cmd: python -m cxr_ray evaluate
    deps:
      - .cxr-ray/code/evaluate
      - data/manifest.parquet
      - data/rejects.csv
      - data/images
      - data/split.parquet
      - data/augmented
      - runs/networks
      - runs/baselines
      - runs/ensembles
      - runs/audit
    # The report lists every setting.
    params:
      [classes, sources, image, prepare, split, augment, networks, baselines, ensembles, evaluate]
    outs: [reports/report.html, reports/plots]
    metrics:
      - metrics.json:
          cache: false

plots:
  - Confusion matrix:
      template: confusion
      x: actual
      y:
        reports/plots/confusion.csv: predicted
  - ROC:
      template: simple
      x: false_positive_rate
      y:
        reports/plots/roc.csv: true_positive_rate
  - Loss:
      x: epoch
      y:
        reports/plots/learning.csv: [loss, val_loss]
  - Accuracy:
      x: epoch
      y:
        reports/plots/learning.csv: [accuracy, val_accuracy]
