"""Networks, built from a typed description."""
