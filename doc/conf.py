"""Sphinx settings."""

import sys
from pathlib import Path

import skoutlier

sys.path.insert(0, str(Path(__file__).parent))

project = "skoutlier"
copyright = "2027, the skoutlier developers"
release = skoutlier.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]

autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False

plot_formats = ["png"]
plot_html_show_formats = plot_html_show_source_link = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "subsection_order": ["../examples/usage", "../examples/studies"],
    "ignore_pattern": r"make_orders\.py",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skoutlier"
html_show_sourcelink = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_theme_options = {"header_links_before_dropdown": 6, "navbar_align": "left"}
html_sidebars = {"benchmarks": [], "contributing": [], "getting_started": []}
