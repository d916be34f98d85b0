"""The parts of the policy `revise`."""
