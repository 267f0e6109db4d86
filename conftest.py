# The example in docs/ needs a model of its own, so `pytest .` leaves it out.
collect_ignore = ["docs"]
