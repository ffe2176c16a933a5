"""A user's connection to a keeper, here or over ssh, and starting a command in a lease."""
