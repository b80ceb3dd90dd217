"""From embeddings and trials to scores, and from scores to error rates with their intervals."""
