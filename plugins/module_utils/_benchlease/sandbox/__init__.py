"""A container confined to its CDI devices. The files here are what `driver`, `supervisor` and the command share."""
