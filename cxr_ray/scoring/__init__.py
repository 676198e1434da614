"""Metrics, intervals, calibration, probes and the verdict: arrays in, numbers out."""
