"""The shell around a worker or a verifier: Celery, presence, heartbeats and draining."""
