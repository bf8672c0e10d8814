"""The commands `vericlust drill` and `vericlust experiment`."""
