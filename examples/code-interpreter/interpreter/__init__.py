"""The server behind `run_code` of E2B's SDK: HTTP in front, a Jupyter kernel for each context behind."""
