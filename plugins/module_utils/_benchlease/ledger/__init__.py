"""The SQLite file that says who holds what, and its migrations."""
