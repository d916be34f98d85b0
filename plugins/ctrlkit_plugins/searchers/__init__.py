"""Searchers: ways to grow a tree of drafts."""
