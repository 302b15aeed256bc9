from fiadd.experiments.jobs import run_job

run_job(
    snakemake,
    "fiadd.experiments.stages.ready_detector.scoring",
    "score_peer",
    optional=["hatecheck"],
)
