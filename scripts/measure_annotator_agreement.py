from fiadd.experiments.jobs import run_job

run_job(snakemake, "fiadd.experiments.stages.agreement", "measure_annotator_agreement")
