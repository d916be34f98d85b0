"""The supporting kinds of component, and their data types."""
