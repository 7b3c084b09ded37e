"""Models as pure array code: links, families, formulas, priors and their posterior."""
