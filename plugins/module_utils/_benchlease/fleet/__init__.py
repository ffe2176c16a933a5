"""Several benches at once. Each stays the authority on its own hardware."""
