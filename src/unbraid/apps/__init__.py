"""Applications built on encode and decode."""
