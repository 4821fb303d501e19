"""The parts of the decoder, which data/decode.py puts together."""
