# ctrl-run alco-steered --input article.txt targets.length=40 targets.topic=cost
#
# Search over the trained ALCO policy, so that it meets a length and a topic without retraining.

extends: alco

policy:
  pool: 4
  source_order: true

reward:
  name: weighted
  rewards: [likelihood, salience, within_targets]
  weights: [0.5, 1, 4]

searcher: {name: beam, width: 6, stop_early: false}

sample:
  targets: {length: 40, topic: archive}
