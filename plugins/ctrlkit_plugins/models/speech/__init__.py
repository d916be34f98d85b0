"""Speech models: voice activity detection and Whisper."""
