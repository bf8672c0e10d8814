"""The gateway: an HTTP API, a dashboard and webhooks, in front of the owner's queue."""
