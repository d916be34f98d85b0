"""The parts of the policy `write`."""
