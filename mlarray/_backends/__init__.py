"""A few primitives for each kind of device. Policy lives above, and is the same for all."""
