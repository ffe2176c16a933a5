---
benchlease_sandboxes:
  - name: trainer
    image: lab/busybox
    command: [sleep, "86400"]
    cdi_devices: [lab.example/gpu=0]
