"""What the parties say to each other: messages, payloads, signatures and receipts."""
