"""Finding, decoding and packing images, with their labels."""
