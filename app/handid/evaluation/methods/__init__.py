"""The methods that a benchmark can measure. Those that need torch are in `handid.training`."""
