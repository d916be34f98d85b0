# ctrl-run paco-paper --input meeting.txt targets.length=60 targets.speaker=Marketing
#
# PACO as published: steered by prompts alone, with none of the decoding aids that a small model needs.

extends: one-shot

backbone: {model: HuggingFaceTB/SmolLM3-3B, dtype: int8}

policy:
  depth: 5
  stop_at_length: false
  repeat_penalty: 0
  source_bias: 0
  early_end_penalty: 0
  refusal_check: {enabled: true}
  prompts: {speaker_opening: "", transcript_opening: ""}

# A leaf's value: the weighted mean, along its path, of alpha / (mean deviation + epsilon) + mean alignment / beta.
reward:
  name: along_path
  aggregator: {name: weighted, decay: 0.5}
  reward:
    name: sum
    rewards:
      - {name: inverse_deviation, alpha: 1, epsilon: 1}
      - {name: mean_alignment, beta: 0.25}

searcher:
  name: mcts
  width: 5
  backup: each_child
  normalize_values: false
  # The result is the node of the whole tree with the highest local reward, whatever its path.
  final_reward:
    name: sum
    rewards:
      - {name: inverse_deviation, alpha: 1, epsilon: 1}
      - {name: mean_alignment, beta: 0.25}

budget: 26
