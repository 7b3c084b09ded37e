"""What a study consists of, and the ids and numbers of its fits."""
