"""Papers, suites, and the evidence that they hand to claims."""
