# The other studies, which plain `dvc repro` does not run. Run one with
#   dvc repro studies/dvc.yaml:replica
# Their weights are no outputs: `dvc pull` fails on a cached output whose stage has never run.
stages:
  replica:
    wdir: ..
    cmd: snakemake --cores all --resources gpu=2 --config study=replica
    deps: [src, scripts, workflow, encoders.lock.json]
    params: [skip, max_seeds, data, encoding, training, objectives, variants, studies.replica]
    outs:
      - results/replica/records: &in_git { persist: true, cache: false }
      - results/replica/tables: *in_git
      - results/replica/figures: *in_git
      - results/replica/scores.csv: *in_git
      - results/replica/claims.csv: *in_git
      - results/replica/report.html: *in_git
    metrics:
      - results/replica/metrics.json: *in_git

  best:
    wdir: ..
    cmd: snakemake --cores all --resources gpu=2 --config study=best
    deps: [src, scripts, workflow, encoders.lock.json]
    params: [skip, max_seeds, data, encoding, training, objectives, variants, studies.best]
    outs:
      - results/best/records: *in_git
      - results/best/tables: *in_git
      - results/best/scores.csv: *in_git
      - results/best/claims.csv: *in_git
      - results/best/report.html: *in_git
    metrics:
      - results/best/metrics.json: *in_git

  detector:
    wdir: ..
    cmd: snakemake --cores all --resources gpu=2 --config study=detector
    deps: [src, scripts, workflow, encoders.lock.json]
    params: [skip, data, studies.detector]
    outs:
      - results/detector/records: *in_git
      - results/detector/tables: *in_git
      - results/detector/claims.csv: *in_git
      - results/detector/report.html: *in_git
    metrics:
      - results/detector/metrics.json: *in_git

  annotators:
    wdir: ..
    cmd: snakemake --cores all --resources gpu=2 --config study=annotators
    deps: [src, scripts, workflow, encoders.lock.json]
    params: [skip, max_seeds, data, encoding, training, objectives, variants, studies.annotators]
    outs:
      - results/annotators/records: *in_git
      - results/annotators/tables: *in_git
      - results/annotators/scores.csv: *in_git
      - results/annotators/claims.csv: *in_git
      - results/annotators/report.html: *in_git
    metrics:
      - results/annotators/metrics.json: *in_git

  subset:
    wdir: ..
    cmd: snakemake --cores all --resources gpu=2 --config study=subset
    deps: [src, scripts, workflow, encoders.lock.json]
    params: [skip, max_seeds, data, encoding, training, objectives, variants, studies.subset]
    outs:
      - data/subset: { persist: true, cache: false, push: false }
      - results/subset/scores.csv: *in_git

  diagnosis:
    wdir: ..
    cmd: snakemake --cores all --resources gpu=2 --config study=diagnosis
    deps: [src, scripts, workflow, encoders.lock.json]
    params: [skip, studies.diagnosis]
    outs:
      - data/ratings: { persist: true, cache: false, push: false }
      - results/diagnosis/records: *in_git
      - results/diagnosis/tables: *in_git
      - results/diagnosis/figures: *in_git
      - results/diagnosis/claims.csv: *in_git
      - results/diagnosis/report.html: *in_git
    metrics:
      - results/diagnosis/metrics.json: *in_git
