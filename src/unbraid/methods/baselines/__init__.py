"""The rivals that the papers compare with. See docs/methods/baselines.md."""
