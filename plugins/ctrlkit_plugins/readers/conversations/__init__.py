"""Parsers for the speakers and timestamps of plain-text conversations, one per layout."""
