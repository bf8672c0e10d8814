"""Choosing k: checked jobs for several values, their scores, and the choice among them."""
