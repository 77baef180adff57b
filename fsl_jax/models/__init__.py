"""Encoders: trained methods and pretrained backbones, their file, and their default heads."""
