---
lease_confine_users: [alice]
lease_confine_targets:
  kv260:
    tags: [zynqmp]
    devices: [/dev/lab/kv260]
