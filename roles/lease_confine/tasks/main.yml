---
- name: Converge the bench
  ansible.builtin.import_tasks: converge.yml
  vars:
    lease_confine_may_install: true

# Only then, since looking for packages would double the time of every run.
- name: Install what it lacks, and converge it again
  ansible.builtin.include_tasks: packages.yml
  when: lease_confine_lacks_a_package
