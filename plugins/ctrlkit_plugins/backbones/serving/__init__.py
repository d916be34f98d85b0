"""The parts of the backbones `server` and `ollama`."""
