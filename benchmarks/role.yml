---
- name: Apply one role
  hosts: all
  gather_facts: false
  roles:
    - "{{ role_under_test | default('benchlease.confine.lease_confine') }}"
