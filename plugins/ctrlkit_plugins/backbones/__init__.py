"""Backbones: the language models that policies write with."""
