"""ALCO's three networks, their checkpoint format, and the bundled weights."""
