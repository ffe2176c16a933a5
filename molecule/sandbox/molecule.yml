---
# A sandbox with a CDI device.
scenario:
  test_sequence: [destroy, create, prepare, check, converge, idempotence, verify, destroy]
