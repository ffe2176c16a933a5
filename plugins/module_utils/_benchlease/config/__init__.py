"""A bench's settings and targets, validated once for every way in."""
