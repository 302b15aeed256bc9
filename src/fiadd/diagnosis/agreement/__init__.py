"""Inter-annotator agreement: reliability, aggregated labels and differences between groups."""
