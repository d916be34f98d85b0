"""Writers, which render results to files."""
