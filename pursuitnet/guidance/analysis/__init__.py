"""Metrics and tables for recorded chases."""
