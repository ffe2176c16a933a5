"""From a target to its nodes: USB cables, GPUs, and who has them open."""
