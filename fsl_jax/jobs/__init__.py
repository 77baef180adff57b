"""What users do with their own images: label, inspect, compare and search them."""
