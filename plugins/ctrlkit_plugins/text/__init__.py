"""Text helpers that several layers share. None loads a neural model."""
