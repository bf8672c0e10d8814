"""A finished job's files, report and receipt: writing them, and checking them later."""
