"""Reading what people say: a small tagger finds the phrases, and they become facts."""
