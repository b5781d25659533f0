"""How anything is run: the runner, experiments, budgets and time limits."""
