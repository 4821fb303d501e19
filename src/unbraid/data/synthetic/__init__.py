"""Images that we draw ourselves, for the demo and the tests."""
