"""Finding rules and episodes by their text: rule retrieval, BM25, embeddings and the text index."""
