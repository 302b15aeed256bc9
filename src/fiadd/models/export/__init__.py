"""Export a model as a stock `transformers` sequence classifier."""
