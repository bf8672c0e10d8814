# Pyfhel bundles SEAL, whose build clones three optional libraries from GitHub.
# vericlust uses none of them, so this toolchain file turns them off.
set(SEAL_BUILD_DEPS OFF CACHE BOOL "Download optional libraries" FORCE)
set(SEAL_USE_MSGSL OFF CACHE BOOL "Use Microsoft GSL" FORCE)
set(SEAL_USE_ZLIB OFF CACHE BOOL "Compress with zlib" FORCE)
set(SEAL_USE_ZSTD OFF CACHE BOOL "Compress with zstd" FORCE)
