"""Published values, and whether the measured ones reproduce them."""
