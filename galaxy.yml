---
namespace: benchlease
name: confine
version: 0.7.0
readme: README.md
authors:
  - The benchlease.confine maintainers
description: Kernel-enforced device leases and CDI sandboxes for shared lab machines
license:
  - GPL-3.0-or-later
tags: [linux, security, infrastructure, fpga, gpu, ebpf, landlock, cdi]
dependencies: {}
build_ignore:
  - ".*"
  - "*.tar.gz"
  - "*.whl"
  - "*/__pycache__"
  - benchmarks
  - dist
  - host_vars*
  - lab
  - molecule
  - pyproject.toml
  - python
  - run-*
  - scripts
  - tests/*.py
  - tests/bench
  - tests/fixtures
  - tests/unit
