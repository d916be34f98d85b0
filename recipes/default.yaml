# ctrl-run default --input report.txt targets.length=60 targets.topic=budget
#
# A language model writes a sentence at a time. The targets steer it, and each sentence is checked against the source.
# With --model ollama:NAME or server:NAME, or with policy=draft, the model writes the whole summary and then audits it.

extends: fast

backbone:
  name: huggingface
  model: HuggingFaceTB/SmolLM3-3B
  dtype: int8

policy:
  name: write
  forms: [minutes, speakers, digest, template]

reward:
  rewards:
    - first_choice
    - likelihood
    - entailment
    - fidelity
    - {name: salience, weight: 2}
    - readability
    - {name: within_targets, weight: 0.8, precision: 0.8}

checks: [novelty, support]

searcher: {width: 1, retries: 2, branching: null}   # A limit would drop the quotations, which have the lowest priors.

# Short documents share the model's steps. Their keys and values are all in memory, which the words bound.
batch_size: 8
batch_words: 2000

by_backbone:
  huggingface: {}
  other:
    policy: draft
    reward: {rewards: [within_targets]}
    checks: [audit]
