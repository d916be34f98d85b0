# ctrl-run fast --input report.txt targets.length=60 targets.topic=budget
#
# Quotes whole sentences of the source, with no language model.

ranker: central
policy:
  name: compose
  forms: [minutes, speakers, digest]

reward:
  name: sum
  rewards: [salience, readability, within_targets]

searcher:
  name: beam
  width: 10
  branching: 12
  stop_early: false   # The first summary that meets the targets is seldom the best one that does.

attributes:
  topic: {bertscore: false}
  speaker: {bertscore: false}

batch_size: 1

sample:
  input: samples/meeting.txt
  targets: {length: 50, topic: budget}
