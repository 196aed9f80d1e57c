"""Streaming rows to a device."""
