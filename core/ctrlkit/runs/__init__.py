"""Running a recipe: its input, its store, comparisons, the command and the Python API."""
