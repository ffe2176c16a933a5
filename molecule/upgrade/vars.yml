---
lease_confine_admins: [bob]
