"""The stages of transcribing a recording: decoding its audio, and splitting its speech into windows."""
