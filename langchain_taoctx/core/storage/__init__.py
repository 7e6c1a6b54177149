"""Durable records on Chroma. Nothing else imports chromadb."""
