"""Receipts, as read from JSON and verified."""

import json

from tests.paths import STORED
from vericlust import Job, KMeansSpec, Receipt, run

TOKENS = [b"null", b"[]", b"{}", b"1e999", b"9" * 30, b"-0.0", b"\\ud800", b"\\u0000", b'"a":1,']


def seeds():
    fresh = run(Job(KMeansSpec(k=2), [0.0, 1.0, 9.0])).receipt.to_json()
    texts = [fresh, *(path.read_bytes() for path in sorted(STORED.glob("*/result/receipt.json")))]
    return [json.dumps(json.loads(text), separators=(",", ":")).encode() for text in texts]


def parse(data, folder):
    receipt = Receipt.from_json(data)
    receipt.to_json()
    receipt.verify(receipt.keys)
