"""The commands. With `reports`, the only code that prints."""
