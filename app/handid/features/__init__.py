"""From regions of skin to binary codes."""
