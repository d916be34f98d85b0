# ctrl-run ranker-train --input pairs.jsonl --output my-ranker
#
# Fit the ranker on document/reference pairs, or on citations (training.labels).
# Then: ctrl-run fast ranker.weights=my-ranker

policy: compose
training: fit_ranker

sample:
  input: samples/pairs.jsonl
