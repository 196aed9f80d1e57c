import mlarray

project = "mlarray"
release = mlarray.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "literal"
myst_heading_anchors = 3
napoleon_use_ivar = True
napoleon_use_param = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
