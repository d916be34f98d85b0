"""Code that needs torch. Components import it on first use, so that listing and checking stay fast."""
