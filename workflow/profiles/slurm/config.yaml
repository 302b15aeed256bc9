# snakemake --workflow-profile slurm [--resources gpu=N]; see docs/workflow.md.
executor: slurm
jobs: 100
cores: 8 # the maximum for one job or group
latency-wait: 60
retries: 1

# The default profile gives the reasons for these.
rerun-triggers: [mtime]
ignore-incomplete: true
nolock: true
scheduler: greedy
quiet: [host, reason]

# Megabytes, and minutes on a processor without bfloat16. A second attempt gets twice as much.
# The rules themselves request GPUs, and keep downloads and reports on the login node.
set-resources:
  prepare_dataset: &short { mem_mb: 2000 * attempt, runtime: 10 * attempt }
  merge_implied: *short
  describe_dataset: *short
  export_splits: *short
  encode_texts: &encoding { mem_mb: 6000 * attempt, runtime: 120 * attempt }
  encode_shard: *encoding
  merge_shards: { mem_mb: 2000 + 3 * input.size_mb, runtime: 10 * attempt }
  train_heads: { mem_mb: 4000 * attempt, runtime: 120 * attempt }
  train_tfidf: *short
  train_detector: &fine_tuning { mem_mb: 8000 * attempt, runtime: 240 * attempt }
  compare_baselines: *fine_tuning
  evaluate_detector: &medium { mem_mb: 4000 * attempt, runtime: 60 * attempt }
  evaluate_typography: *medium
  score_candidate: *medium
  train_ready_detector: *fine_tuning
  score_ready_detector: *medium
  score_peer: *medium
  package_detector: *short
  measure_annotator_agreement: *short
  probe_typography: *short
  measure_distances: *short
  analyze_latent_space: *short
  prepare_ratings: *short
  build_word_vectors: *medium
  evaluate_word_vectors: *medium
  fit_probe: *medium
  regress_contexts: *medium
  simulate_error_rates: *medium
  compare_annotators: *short
  count_review: *short

# Jobs that take seconds are submitted together: the first stages in one group, the last in another.
groups:
  prepare_dataset: data
  merge_implied: data
  describe_dataset: data
  export_splits: data
  prepare_ratings: data
  train_tfidf: analysis
  measure_annotator_agreement: analysis
  probe_typography: analysis
  measure_distances: analysis
  analyze_latent_space: analysis
  regress_contexts: analysis
  simulate_error_rates: analysis
  compare_annotators: analysis
  count_review: analysis
group-components: { data: 8, analysis: 16 }
