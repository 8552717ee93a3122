"""From bytes to regions of skin and their quality."""
