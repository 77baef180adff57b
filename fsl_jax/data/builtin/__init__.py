"""The data sets that go by name, and their downloads."""
