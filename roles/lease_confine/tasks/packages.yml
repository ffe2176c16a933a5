---
# These have the same names on Debian, Ubuntu and the Red Hat family.
- name: Install sudo and PyYAML
  ansible.builtin.package:
    name: [sudo, python3-yaml]
    update_cache: true
  become: true

- name: Converge the bench with them
  ansible.builtin.import_tasks: converge.yml
  vars:
    lease_confine_may_install: false
  when: not ansible_check_mode
