"""Aggregators: ways to combine rewards."""
