"""Grids, animations and image files going out."""
