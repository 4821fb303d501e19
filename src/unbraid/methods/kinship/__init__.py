"""Finding images of a like object in another pose, with no labels."""
