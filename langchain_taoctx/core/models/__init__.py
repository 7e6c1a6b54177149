"""The local models: device choice, files, the embedder and the embedding table."""
