"""Making a deployment, and running one on this machine."""
