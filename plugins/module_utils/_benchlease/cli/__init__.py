"""The user's command and the root helper."""
