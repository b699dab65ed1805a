"""Models as people see them, and as other programs take them."""
