"""Each interface timed beside its peer or its floor, on one lab bench in one run."""
