"""The tables, claims and summary of the study that builds the ready detector."""
