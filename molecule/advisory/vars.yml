---
lease_confine_require_kernel: false
