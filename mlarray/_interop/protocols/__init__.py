"""The protocols through which any library's memory is exchanged."""
