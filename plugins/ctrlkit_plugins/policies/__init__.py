"""Policies: ways to write drafts."""
