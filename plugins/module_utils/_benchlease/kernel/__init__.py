"""Thin wrappers around kernel interfaces, under the kernel's names."""
