"""The files that a bench should have, and converging on them."""
