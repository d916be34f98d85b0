# ctrl-run distill --input requests.jsonl --output my-adapter
#
# Train a small model on the summaries of the default method. Then: ctrl-run distilled backbone.adapter=my-adapter

extends: default

# Relabelling also makes an example of a summary that misses its targets, so the search can be short.
# Sentences are not checked against the source.
policy: {name: write, candidates: 3}
reward:
  rewards: [first_choice, likelihood, fidelity, {name: salience, weight: 2}, readability, within_targets]
checks: [novelty]

training:
  name: distill
  keep: 1   # The other summaries of a search differ only in their last sentence.
  held_out: 8

sample:
  input: samples/pairs.jsonl
  targets: {length: 20, extractiveness: 90, topic: null}
