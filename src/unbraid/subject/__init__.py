"""Finding the subject in a photo. docs/subjects.md describes the steps."""
