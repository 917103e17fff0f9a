"""The experiments. The parameters of each `measure` say what it reads; docs/customising.md has the rules."""
