"""The stages put together: one object that takes an image of any kind to ranked scores."""
