---
- name: Look at each bench
  benchlease.confine.lease_info:
  become: true
  register: benchlease_info
  ignore_unreachable: true
  ignore_errors: true
