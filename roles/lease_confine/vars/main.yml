---
lease_confine_lacks_a_package: "{{ lease_confine_result.code | default('') == 'missing_dependency' }}"
