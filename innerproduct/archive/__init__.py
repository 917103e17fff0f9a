"""Pack results as a Workflow RO-Crate, and check one."""
