"""The stages of reading a Word file."""
