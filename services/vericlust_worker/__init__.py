"""The untrusted worker: computes tasks, and misbehaves when a drill tells it to."""
