"""The eBPF program, its maps, and the cgroups of leases."""
