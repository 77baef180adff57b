"""Files, memory, signals and messages: what any program needs of its machine."""
