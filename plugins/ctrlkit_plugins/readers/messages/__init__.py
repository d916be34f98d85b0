"""Transcripts and chats in JSON or a table: records with a text, a speaker and a time."""
