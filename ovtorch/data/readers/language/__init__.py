"""Data for language models: chats, texts and recordings, from JSON Lines and tables."""
