"""The embedding model, and the optional reranker and language model."""
