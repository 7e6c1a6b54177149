"""Reading LangChain messages: input forms, text, cost and tool-call pairing."""
