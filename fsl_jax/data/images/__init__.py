"""From a file to the pixels that a network reads: decoding and preprocessing."""
