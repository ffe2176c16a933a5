---
galaxy_info:
  author: The benchlease.confine maintainers
  description: Make a Docker host fit for GPU sandboxes
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies: []
