"""The HTTP service of `ctrl-run serve`, and its page."""
