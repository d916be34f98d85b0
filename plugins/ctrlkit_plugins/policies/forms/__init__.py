"""Forms: the list items of structured summaries, such as minutes. The policy adds any prose."""
