"""Pixels: decoding and augmentation."""
