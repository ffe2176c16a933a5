---
# What `site` sets up on a lab bench. carol has a login there, but may not lease.
lease_confine_users: [alice, bob]
lease_confine_targets:
  kv260:
    tags: [zynqmp]
    devices: [/dev/lab/kv260]
  arty:
    devices: [/dev/lab/arty]
  cable1:
    usb: [{serial: "LAB0001"}]
  cable2:
    usb: [{serial: "LAB0002"}]
benchlease_sandboxes:
  - name: trainer
    image: lab/busybox
    command: [sleep, "86400"]
    cdi_devices: [lab.example/gpu=0]
