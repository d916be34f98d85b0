"""What all else builds on: texts, documents, files, errors and the base of components."""
