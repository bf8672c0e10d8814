"""What several services need: messages, signing, blobs, queue settings and kernels."""
