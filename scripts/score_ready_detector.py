from fiadd.experiments.jobs import run_job

run_job(
    snakemake,
    "fiadd.experiments.stages.ready_detector.scoring",
    "score_ready_detector",
    optional=["hatecheck"],
)
