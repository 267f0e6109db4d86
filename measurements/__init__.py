"""The model engine, the store, each paper's protocol and the estimators. No pytest here."""
