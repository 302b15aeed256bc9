# The DAG is written once, in workflow/. These stages call its targets and tell DVC what to keep.
# After a code edit DVC calls Snakemake, which reruns only the jobs whose key has changed.
# `persist` stops DVC from deleting finished work before a stage runs.
stages:
  sample:
    cmd: snakemake --cores all --resources gpu=2 --config study=sample
    deps: [src, scripts, workflow]
    params:
      - max_seeds
      - data
      - encoding
      - training
      - objectives
      - variants
      - studies.sample
      - encoders.lock.json: [sentence-transformers/all-MiniLM-L6-v2]
    outs:
      - data/sample: &in_dvc { persist: true }
      - results/sample/runs: *in_dvc
      - results/sample/records: &in_git { persist: true, cache: false }
      - results/sample/tables: *in_git
      - results/sample/figures: *in_git
      - results/sample/claims.md: *in_git
      - results/sample/scores.csv: *in_git
      - results/sample/claims.csv: *in_git
      - results/sample/report.html: *in_git
    metrics:
      - results/sample/metrics.json: *in_git
    plots:
      - results/sample/curves.csv: &curves
          { persist: true, cache: false, x: epoch, y: macro_f1, template: workflow/plots/curves.json }

  # The remaining stages are the study `paper`.
  prepare:
    cmd: snakemake posts --cores all --config study=paper
    deps: [src, scripts, workflow]
    params: [data.own, studies.paper]
    outs:
      # Some datasets may not be redistributed. With `push: false` alone, `dvc pull` would fail.
      - data/raw: &local_only { persist: true, cache: false, push: false }
      - data/prepared: *local_only

  encode:
    cmd: snakemake vectors --cores all --resources gpu=2 --config study=paper
    deps: [src, scripts, workflow, encoders.lock.json, data/prepared]
    params: [skip, encoding, studies.paper]
    outs:
      - data/embeddings: *in_dvc

  train:
    cmd: snakemake models --cores all --resources gpu=2 --config study=paper
    deps: [src, scripts, workflow, data/prepared, data/embeddings]
    params: [skip, max_seeds, data, training, objectives, variants, studies.paper]
    outs:
      - results/paper/runs: *in_dvc
      - results/paper/records: *in_git

  report:
    cmd: snakemake tables --cores all --config study=paper
    deps: [src, scripts, workflow, results/paper/records]
    params: [max_seeds, data, encoding, training, objectives, variants, studies.paper]
    outs:
      - results/paper/tables: *in_git
      - results/paper/figures: *in_git
      - results/paper/claims.md: *in_git
      - results/paper/scores.csv: *in_git
      - results/paper/claims.csv: *in_git
      - results/paper/report.html: *in_git

  paper:
    cmd: snakemake results/paper/metrics.json results/paper/curves.csv --cores 1
    deps: [results/paper/scores.csv, results/paper/report.html]
    metrics:
      - results/paper/metrics.json: *in_git
    plots:
      - results/paper/curves.csv: *curves
