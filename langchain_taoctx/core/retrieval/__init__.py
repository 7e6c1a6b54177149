"""The retrieve stage: hybrid search over a user's turns."""
