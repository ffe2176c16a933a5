"""A container confined to its CDI devices: the Docker driver outside, the supervisor inside."""
