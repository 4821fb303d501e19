"""Scoring a model, and showing the scores."""
