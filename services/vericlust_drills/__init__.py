"""Drills and experiments, which put vericlust to the test. Nothing in production imports them."""
