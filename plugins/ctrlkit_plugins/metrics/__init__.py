"""Metrics that evaluate the summaries of a run."""
