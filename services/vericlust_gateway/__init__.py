"""The gateway: a deployment over HTTP. It is a client of the owner, and holds no state."""
