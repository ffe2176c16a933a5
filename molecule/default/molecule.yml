---
# Run as root, after `. scripts/env.sh`: molecule test
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab.ini
        - --extra-vars=@${MOLECULE_PROJECT_DIRECTORY}/lab/site-vars.yml
scenario:
  test_sequence: [destroy, create, prepare, check, converge, idempotence, verify, destroy]
