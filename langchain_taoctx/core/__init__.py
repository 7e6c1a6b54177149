"""The engine behind the Runnable and the nodes. It never imports LangGraph."""
