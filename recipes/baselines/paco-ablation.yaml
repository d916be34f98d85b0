# ctrl-run paco-ablation --input meeting.txt targets.length=60
#
# The base of the ablation tables: the search of paco-paper, with the model and the decoding aids of paco.

extends: paco-paper

backbone: {model: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: auto}

policy:
  history: 1
  max_kept_share: 0.85
  temperature: 0.8
  stop_at_length: true
  repeat_penalty: 6
  source_bias: 2
  early_end_penalty: 4
  prompts: {speaker_opening: $speaker said, transcript_opening: The speakers discussed}
