"""Separate content from style and class in images, and recombine them."""
