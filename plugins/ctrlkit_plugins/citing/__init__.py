"""Citation prompts and parsers that the policy `draft` and the reward `audit` share, and evidence retrieval."""
