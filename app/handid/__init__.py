"""Enroll, verify and identify people from a photo of a palm or a knuckle."""
