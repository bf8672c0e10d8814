"""The compiled inner loops of k-means.

`nearest` labels rows from scratch, through `screening` or `byte_screening`, and both worker and
verifier use it. `hamerly`, `neighbors`, `elkan` and `quantized` keep bounds between iterations,
and only `lloyd.fit` uses them.
"""
