"""Classifying tables of any length: streaming, summaries, groups and guards."""
