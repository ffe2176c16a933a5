"""The resident process that owns a bench's ledger, guard, flocks, deadlines and connections."""
