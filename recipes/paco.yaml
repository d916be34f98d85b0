# ctrl-run paco --input meeting.txt targets.length=60 targets.speaker=Marketing
#
# PACO: tree search over whole summaries, in which each move adjusts one attribute.

extends: one-shot

# A revision keeps a prefix of its parent and rewrites the rest. The attribute furthest from its target goes first.
policy:
  name: revise
  depth: 64
  history: 1
  max_kept_share: 0.85
  temperature: 0.8
  repeat_penalty: 6
  prior_smoothing: 0.05
  refusal_check: {enabled: true}

# The local reward: alpha / (mean deviation + epsilon) + mean alignment / beta.
reward:
  name: sum
  rewards:
    - {name: inverse_deviation, alpha: 1, epsilon: 1}
    - {name: mean_alignment, beta: 0.25}

# Any node can be expanded again, so the search returns to a good summary whose children were worse.
searcher:
  name: mcts
  width: 2
  widening: resample
  backup: max
  c_init: 0.2
  simulations: 100

budget: 26
