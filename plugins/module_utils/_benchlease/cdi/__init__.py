"""From CDI spec files to what a set of devices requires."""
