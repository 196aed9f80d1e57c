"""The libraries of frames and series."""
