"""The data owner: plans jobs, keeps the ledger and releases only accepted results."""
