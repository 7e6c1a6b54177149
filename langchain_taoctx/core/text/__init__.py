"""Plain-text tools: token counts, sentences and lines, spans and search terms."""
