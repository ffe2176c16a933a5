---
- name: Converge the helper, command, sudoers entry, boot unit, configuration and guard
  benchlease.confine.lease_confine_setup:
    state: "{{ lease_confine_state }}"
    targets: "{{ lease_confine_targets }}"
    users: "{{ lease_confine_users }}"
    admins: "{{ lease_confine_admins }}"
    require_kernel: "{{ lease_confine_require_kernel }}"
    force: "{{ lease_confine_force }}"
  become: true
  register: lease_confine_result
