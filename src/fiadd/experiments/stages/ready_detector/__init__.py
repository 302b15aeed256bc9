"""The stages of the study that builds the ready detector."""
