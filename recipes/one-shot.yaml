# ctrl-run one-shot --input article.txt targets.length=60
#
# PACO's first prompt, which is the root of its tree: all targets at once, decoded greedily.

backbone:
  name: huggingface
  model: HuggingFaceTB/SmolLM2-360M-Instruct

policy:
  name: revise
  depth: 0

searcher: follow

sample:
  input: samples/meeting.txt
  targets: {length: 50, extractiveness: 90, topic: budget}
