"""What runs on the task's host, and talks to Docker."""
