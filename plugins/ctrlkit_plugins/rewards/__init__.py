"""Rewards: scores and vetoes for drafts."""
