"""The Array API's functions. Each is a signature and a docstring over one dispatch path."""
