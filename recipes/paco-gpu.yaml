# ctrl-run paco-gpu --input requests.jsonl --output results.jsonl
#
# PACO with one of the paper's backbones, steered by prompts alone. The weights take 15 GB.

extends: paco-paper

backbone:
  name: huggingface
  model: Qwen/Qwen2.5-7B-Instruct
  dtype: auto
  device_map: auto
  batch_tokens: 96000

attributes:
  topic: {model: FacebookAI/roberta-large, layer: 17}
  speaker: {model: FacebookAI/roberta-large, layer: 17}

batch_size: 16
