"""The client of a deployment."""

from vericlust.client.client import Client

__all__ = ["Client"]
