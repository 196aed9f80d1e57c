"""Streaming rows to a device.

A reader gives chunks, a feed finds X, y and the weights in them, and their rows are regrouped into
blocks. Each block is converted at once, one ahead of the caller, and its batches are views of it.
"""
