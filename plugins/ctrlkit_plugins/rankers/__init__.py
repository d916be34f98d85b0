"""Rankers: sentence salience scores, and passage selection."""
