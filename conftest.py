# The example in docs/ needs a model of its own, so `pytest .` leaves it out.
# The package holds only links to the folders beside it.
collect_ignore = ["docs", "paperclaims"]
