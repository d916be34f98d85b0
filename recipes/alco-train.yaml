# ctrl-run alco-train --input pairs.jsonl --output my-alco
#
# Train ALCO on document/reference pairs. Then: ctrl-run alco policy.checkpoint=my-alco

policy:
  name: extract
  top_k: 4   # A2C explores among these, so few sentences ever need rewriting.

# Equation 6 for each sentence, and ROUGE-1 of the whole summary for stopping.
reward:
  name: sum
  rewards:
    - name: per_sentence
      reward:
        name: sum
        rewards:
          - {name: product, rewards: [sem, rouge_l]}
          - {name: alc, rho: 3}
    - {name: on_stop, reward: rouge_1}

# These sizes suit a few thousand pairs and two cores. With more of either, raise the steps and examples.
training:
  name: alco
  architecture: {encoder: cnn, hidden: 128}
  extractor: {steps: 720, validate_every: 120, patience: 2}
  abstractor: {steps: 200, batch_size: 16, learning_rate: 0.002, validate_every: 50, validation_examples: 64}
  paraphraser: {steps: 60, batch_size: 16, learning_rate: 0.002, validate_every: 30, validation_examples: 64}
  a2c:
    rollouts: 2
    schedule: {steps: 128, batch_size: 16, learning_rate: 0.0001, validate_every: 32, examples: 2048, validation_examples: 200}

sample:
  input: samples/pairs.jsonl
