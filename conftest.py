pytest_plugins = ["fixtures.options", "fixtures.plugin", "fixtures.evidence", "fixtures.outcomes"]
