"""The one copy engine: decide to share or copy, then move, reorder, cast and check in one pass."""
