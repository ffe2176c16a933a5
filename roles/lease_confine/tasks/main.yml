---
- name: Refuse a misspelled variable
  ansible.builtin.fail:
    msg: "{{ lease_confine_misspelled | join(' ') }}"
  vars:
    lease_confine_misspelled: >-
      {{ query('varnames', '(?i)lease|confine') | benchlease.confine.misspelled_variables(
           'lease_confine_', lookup('file', role_path ~ '/defaults/main.yml') | from_yaml | list) }}
  when: lease_confine_misspelled | length > 0

- name: Converge the bench
  ansible.builtin.import_tasks: converge.yml
  vars:
    lease_confine_may_install: true

# Only then, since looking for packages would double the time of every run.
- name: Install what it lacks, and converge it again
  ansible.builtin.include_tasks: packages.yml
  when: lease_confine_lacks_a_package
