cdiVersion: 0.7.0
kind: lab.example/gpu
containerEdits:
  additionalGids: [44]
  mounts:
    - hostPath: /opt/lab-gpu/liblabgpu.so.1
      # Outside the sandbox's baseline, so only this spec can make it readable.
      containerPath: /vendor/lib/liblabgpu.so.1
      options: [ro, nosuid, nodev, bind]
devices:
  - name: "0"
    containerEdits:
      deviceNodes:
        # Mode 0660, so it opens only through the spec's group.
        - {path: /dev/gpu0, hostPath: /dev/lab/gpu0, fileMode: 432, gid: 44}
  - name: "1"
    containerEdits:
      deviceNodes:
        - {path: /dev/gpu1, hostPath: /dev/lab/gpu1, fileMode: 432, gid: 44}
