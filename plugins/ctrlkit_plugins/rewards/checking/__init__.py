"""The parts of the reward `support`."""
