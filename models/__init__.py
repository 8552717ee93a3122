"""The shipped graphs and their manifest; see MODEL_CARD.md."""
