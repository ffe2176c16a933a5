"""Several benches at once, over plain ssh. Each stays the authority on its own hardware."""
