"""Generating text with a local language model."""
