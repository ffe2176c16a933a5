"""Who may, who is next, and when a lease ends. Nothing here does I/O or reads a clock."""
