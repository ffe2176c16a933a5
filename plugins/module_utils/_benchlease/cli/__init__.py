"""The user's command: its arguments, a file for each group of verbs, and its output."""
