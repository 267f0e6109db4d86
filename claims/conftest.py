# A paper's tests/ checks its code, and runs with the project's own tests: it holds no claim.
collect_ignore_glob = ["*/tests"]
