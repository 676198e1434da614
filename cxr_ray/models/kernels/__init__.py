"""Compiled CPU loops. They check no bounds, so `conv_pool` is the only way in."""
