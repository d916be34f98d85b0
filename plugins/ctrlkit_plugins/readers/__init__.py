"""Readers, which convert files to records."""
