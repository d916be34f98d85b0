"""The parts of the policy `draft`."""
