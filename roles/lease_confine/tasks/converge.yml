---
- name: Converge the helper, command, sudoers entry, boot unit, configuration and guard
  benchlease.confine.lease_confine_setup:
    state: "{{ lease_confine_state }}"
    targets: "{{ lease_confine_targets }}"
    users: "{{ lease_confine_users }}"
    admins: "{{ lease_confine_admins }}"
    require_kernel: "{{ lease_confine_require_kernel }}"
    attach_cgroup: "{{ lease_confine_attach_cgroup }}"
    exempt_units: "{{ lease_confine_exempt_units }}"
    admittable_units: "{{ lease_confine_admittable_units }}"
    exempt_containers: "{{ lease_confine_exempt_containers }}"
    exempt_programs: "{{ lease_confine_exempt_programs }}"
    max_targets: "{{ lease_confine_max_targets }}"
    grace: "{{ lease_confine_grace }}"
    max_duration: "{{ lease_confine_max_duration | default('', true) }}"
    force: "{{ lease_confine_force }}"
  become: true
  register: lease_confine_result
  failed_when: lease_confine_result is failed and not (lease_confine_may_install and lease_confine_lacks_a_package)
