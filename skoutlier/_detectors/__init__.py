"""A module for each detector, or a package where it has kernels of its own."""
