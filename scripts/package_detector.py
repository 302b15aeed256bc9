from fiadd.experiments.jobs import run_job

run_job(snakemake, "fiadd.experiments.stages.ready_detector.packaging", "package_detector")
