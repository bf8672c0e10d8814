"""Receipts, as read from JSON and verified."""

import json

from tests.paths import STORED
from vericlust import Job, KMeansSpec, Receipt, run
from vericlust.results.study_receipt import read_receipt

TOKENS = [b"null", b"[]", b"{}", b"1e999", b"9" * 30, b"-0.0", b"\\ud800", b"\\u0000", b'"a":1,']


def seeds():
    fresh = run(Job(KMeansSpec(k=2), [0.0, 1.0, 9.0])).receipt.to_json()
    texts = [fresh, *(path.read_bytes() for path in sorted(STORED.glob("*/result/receipt.json")))]
    return [json.dumps(json.loads(text), separators=(",", ":")).encode() for text in texts]


def parse(data, folder):
    (file := folder / "receipt.json").write_bytes(data)
    receipt = read_receipt(file)
    receipt.to_json()
    receipt.verify(receipt.keys if isinstance(receipt, Receipt) else None)
