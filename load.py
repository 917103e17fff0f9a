"""`from load import tok, model` gives your own script the model that the report saw.

That is the config's first model whose weights can be had, at its locked commit. INNERPRODUCT_MODEL picks another by
name. INNERPRODUCT_CONFIG names a config file; without it, the last run's is used.
"""

from innerproduct.reader import load_for_reader

tok, model = load_for_reader()
