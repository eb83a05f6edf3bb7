"""Finds and repairs what would abort or stall ASTRA-sim."""
