---
galaxy_info:
  author: The benchlease.confine maintainers
  description: Make a Docker host fit for GPU sandboxes
  license: GPL-3.0-or-later
  min_ansible_version: "2.22"
  platforms:
    - {name: Debian, versions: [all]}
    - {name: Ubuntu, versions: [all]}
    - {name: EL, versions: ["9"]}
    - {name: Fedora, versions: [all]}
dependencies: []
