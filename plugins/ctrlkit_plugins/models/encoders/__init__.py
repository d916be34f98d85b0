"""Small encoder models: classifiers, embeddings and BERTScore."""
