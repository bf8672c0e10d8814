"""The compiled inner loops of k-means.

`screening` finds nearest centers from scratch, and both worker and verifier use it. `hamerly`,
`neighbors` and `elkan` keep bounds between iterations, and only `lloyd.fit` uses them.
"""
