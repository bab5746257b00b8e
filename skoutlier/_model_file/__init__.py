"""The model file. :doc:`/saving` gives its format."""
