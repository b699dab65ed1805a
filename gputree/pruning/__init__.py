"""Functions from a `Tree` to a smaller one. They know no device."""
