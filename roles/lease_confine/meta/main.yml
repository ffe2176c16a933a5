---
galaxy_info:
  author: The benchlease.confine maintainers
  description: Kernel-enforced leases on a bench's cables and devices
  license: GPL-3.0-or-later
  min_ansible_version: "2.22"
  platforms:
    - {name: Debian, versions: [all]}
    - {name: Ubuntu, versions: [all]}
    - {name: EL, versions: ["9"]}
    - {name: Fedora, versions: [all]}
dependencies: []
