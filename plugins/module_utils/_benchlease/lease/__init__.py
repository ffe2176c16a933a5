"""Who holds which target, and making the kernel agree."""
