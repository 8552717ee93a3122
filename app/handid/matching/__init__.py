"""From two sets of codes to a score that means an error rate."""
