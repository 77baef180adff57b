"""A trained method with its weights: `Model`, its file, and the backbones that go by name."""
