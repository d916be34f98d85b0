"""Plugin discovery, and the loading and validation of recipes."""
