"""`taoctx serve`: an OpenAI-compatible proxy with memory, its JSON routes and its dashboard."""
