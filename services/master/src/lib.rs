//! The master: catalog, procedures, assignment, recovery and the cleaner.
