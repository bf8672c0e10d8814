"""`make bench`: vericlust beside its peers, measured in one run and held against its targets."""
