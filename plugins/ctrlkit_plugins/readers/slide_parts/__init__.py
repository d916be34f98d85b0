"""The stages of reading a PowerPoint file. Tags are matched in any namespace, which covers Strict Open XML."""
