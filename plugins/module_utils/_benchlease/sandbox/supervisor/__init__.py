"""What runs inside the container: identity, rules and Landlock. It never imports the driver."""
