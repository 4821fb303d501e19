"""Losses and priors."""
