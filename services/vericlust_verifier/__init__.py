"""The trusted verifier: checks results and signs verdicts."""
