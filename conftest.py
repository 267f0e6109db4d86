pytest_plugins = ["fixtures.options", "fixtures.evidence", "fixtures.outcomes", "fixtures.plugin"]
