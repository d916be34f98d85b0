"""Attributes: the properties of a summary that a target can control."""
