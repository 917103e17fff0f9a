"""A step's figures: `plot` draws one result, and `plot_all` draws every model's together."""
