# ctrl-run distilled --input article.txt targets.length=60 backbone.adapter=my-adapter
#
# One completion from a model that `distill` has trained, with the prompt of its training examples.

extends: one-shot

policy:
  prompts: {speaker_opening: "", transcript_opening: ""}
