# ctrl-run one-prompt --input report.txt targets.length=60
#
# One plain prompt to the default method's model, with no steering, search or checks.

extends: one-shot

backbone: {model: HuggingFaceTB/SmolLM3-3B, dtype: int8}

policy:
  stop_at_length: false
  prompts: {speaker_opening: "", transcript_opening: ""}

attributes:
  topic: {bertscore: false}
  speaker: {bertscore: false}
