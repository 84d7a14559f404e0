"""What a person reads about a corpus: funnel, dataset card, explanations."""
