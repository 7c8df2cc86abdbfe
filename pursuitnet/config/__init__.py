"""Overrides, typed settings and their schemas."""
