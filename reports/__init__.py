"""From `results.json` to HTML and Markdown. No torch here."""
