"""The owner's side of a study. It holds ciphertexts and public keys, and never a secret key.

Each question is a job. `asking` encrypts the question, `steps` has a pool compute and the verifier
repeat it, and `answering` adds up the results and adds the noise. `intake` validates uploads.
"""

from vericlust_owner.study.steps import admit, plan, prepare

__all__ = ["admit", "plan", "prepare"]
