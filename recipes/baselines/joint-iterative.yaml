# ctrl-run joint-iterative --input meeting.txt targets.length=60
#
# One chain of revisions, each of which adjusts every attribute. They are decoded as paco's are.

extends: paco

policy:
  name: revise_jointly
  depth: 64
  history: 1
  max_kept_share: 0.85
  temperature: 0.8
  repeat_penalty: 6
  refusal_check: {enabled: true}

searcher: sample
