"""Self-contained HTML reports. `pages` is what all of them share; `job` reports on one job."""
