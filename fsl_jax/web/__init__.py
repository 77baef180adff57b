"""The labelling page. With `reports` and `cli`, the only code that shows anything."""
